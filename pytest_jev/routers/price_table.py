"""The price keys of a router that calls a chat model."""

from pytest_jev.files.setting_types import SettingsTable
from pytest_jev.files.validation import NonNegative
from pytest_jev.transport.messages import Endpoint


class PriceTable(SettingsTable):
    usd_per_million_input: NonNegative | None = None
    usd_per_million_output: NonNegative = 0.0
    usd_per_million_cached: NonNegative | None = None
    usd_per_million_cache_write: NonNegative | None = None

    def priced_endpoint(self, url: str, key_env: str) -> Endpoint:
        return Endpoint(
            url,
            key_env or None,
            usd_per_million_input=self.usd_per_million_input,
            usd_per_million_output=self.usd_per_million_output,
            usd_per_million_cached=self.usd_per_million_cached,
            usd_per_million_cache_write=self.usd_per_million_cache_write,
            has_output_price="usd_per_million_output" in self.model_fields_set,
        )
