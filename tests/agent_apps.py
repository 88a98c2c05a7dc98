"""One agent in each framework, as the source of app.py. `converse` runs it by itself, as production would."""

HEAD = '''\
import datetime, os

URL = os.environ["MODELS_URL"]
MODEL, TEMPERATURE, HIDDEN, RESPONSES = "gpt-x", 0, (), False
LOADED = datetime.date.today()
RAN = []

def prompt():
    today = datetime.datetime.now()
    return f"You help shoppers. Ask before you refund. Open since {LOADED}. It is {today:%A}."

def refund(order: int) -> str:
    """Give the money back for an order."""
    RAN.append("refund")
    return "refunded"

def track(order: int) -> str:
    """Find where a parcel is."""
    RAN.append("track")
    return "on its way"

def invoice(order: int) -> str:
    """Send an invoice."""
    RAN.append("invoice")
    return "sent"

TOOLS = [refund, track, invoice]
'''

_LANGCHAIN_MODEL = """
from langchain_openai import ChatOpenAI
model = ChatOpenAI(model=MODEL, base_url=URL, temperature=TEMPERATURE, use_responses_api=RESPONSES)
"""
_LANGCHAIN_RUN = """
def converse(*requests):
    messages = []
    for request in requests:
        messages = agent.invoke({"messages": [*messages, ("user", request)]})["messages"]
"""
_CREATE_AGENT = """
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt, wrap_model_call

@dynamic_prompt
def instruct(request):
    return prompt()

@wrap_model_call
def hide(request, handler):
    return handler(request.override(tools=[tool for tool in request.tools if tool.name not in HIDDEN]))

agent = create_agent(model, TOOLS, middleware=[instruct, hide])
"""

LANGCHAIN = HEAD + _LANGCHAIN_MODEL + _CREATE_AGENT + _LANGCHAIN_RUN
LANGCHAIN_ON_CLAUDE = (
    HEAD
    + "from langchain_anthropic import ChatAnthropic\n"
    + "model = ChatAnthropic(model='claude-x', base_url=URL, temperature=TEMPERATURE)\n"
    + _CREATE_AGENT
    + _LANGCHAIN_RUN
)
LANGGRAPH = f"""{HEAD}{_LANGCHAIN_MODEL}
import warnings
from langgraph.prebuilt import create_react_agent

with warnings.catch_warnings(action="ignore"):
    agent = create_react_agent(model, TOOLS, prompt=lambda state: [("system", prompt()), *state["messages"]])
{_LANGCHAIN_RUN}"""

PYDANTIC_AI = f"""{HEAD}
import asyncio
from pydantic_ai import Agent, FunctionToolset
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

model = (OpenAIResponsesModel if RESPONSES else OpenAIChatModel)(MODEL, provider=OpenAIProvider(base_url=URL))
toolset = FunctionToolset(TOOLS).filtered(lambda context, tool: tool.name not in HIDDEN)
settings = {{"temperature": TEMPERATURE}}
agent = Agent(model, system_prompt="Be brief.", toolsets=[toolset], model_settings=settings)
agent.instructions(prompt)

def converse(*requests):
    async def run(messages=None):
        for request in requests:
            messages = (await agent.run(request, message_history=messages)).all_messages()
    asyncio.run(run())
"""

OPENAI_AGENTS = f"""{HEAD}
import asyncio
from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, OpenAIResponsesModel, RunConfig, Runner
from agents import function_tool
from openai import AsyncOpenAI

model = (OpenAIResponsesModel if RESPONSES else OpenAIChatCompletionsModel)(MODEL, AsyncOpenAI(base_url=URL))
agent = Agent(
    name="support",
    instructions=lambda context, agent: prompt(),
    model=model,
    model_settings=ModelSettings(temperature=TEMPERATURE),
    tools=[function_tool(tool, is_enabled=tool.__name__ not in HIDDEN) for tool in TOOLS],
)

def converse(*requests):
    async def run(items=()):
        for request in requests:
            said = [*items, {{"content": request, "role": "user"}}]
            result = await Runner.run(agent, said, run_config=RunConfig(tracing_disabled=True))
            items = result.to_input_list()
    asyncio.run(run())
"""

# These two are tested through `call`, with their tools in a file.
SDK_LOOP = f"""{HEAD}
import json
from openai import OpenAI

client = OpenAI(base_url=URL)
SCHEMA = {{"type": "object", "properties": {{"order": {{"type": "integer"}}}}}}
DEFINITIONS = [
    {{"type": "function", "function": {{"name": t.__name__, "description": t.__doc__, "parameters": SCHEMA}}}}
    for t in TOOLS
]

def answer(messages):
    while True:
        said = [{{"role": "system", "content": prompt()}}, *messages]
        reply = client.chat.completions.create(model=MODEL, messages=said, tools=DEFINITIONS)
        message = reply.choices[0].message
        messages.append(message.to_dict())
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = globals()[call.function.name](**json.loads(call.function.arguments))
            messages.append({{"role": "tool", "tool_call_id": call.id, "content": result}})

def converse(*requests):
    messages = []
    for request in requests:
        messages.append({{"role": "user", "content": request}})
        answer(messages)
"""

GOOGLE_ADK = f"""{HEAD}
import asyncio, json
from google.adk import Agent
from google.adk.events import Event
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part

model = Gemini(model="gemini-2.5-flash", base_url=URL)
runner = InMemoryRunner(Agent(name="support", model=model, instruction=lambda _: prompt(), tools=TOOLS))

async def answer(messages):
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="test")
    contents, names = [], {{}}
    for message in messages:
        parts = [Part(text=message["content"])] if message["content"] else []
        for call in message.get("tool_calls", ()):
            names[call["id"]] = name = call["function"]["name"]
            parts.append(Part.from_function_call(name=name, args=json.loads(call["function"]["arguments"])))
        if message["role"] == "tool":
            result = {{"result": message["content"]}}
            parts = [Part.from_function_response(name=names[message["tool_call_id"]], response=result)]
        contents.append(Content(role="model" if message["role"] == "assistant" else "user", parts=parts))
    for message, content in zip(messages[:-1], contents):
        author = "user" if message["role"] == "user" else "support"
        await runner.session_service.append_event(session, Event(author=author, content=content))
    async for _ in runner.run_async(user_id="test", session_id=session.id, new_message=contents[-1]):
        pass

def converse(*requests):
    asyncio.run(runner.run_debug(list(requests), quiet=True))
"""


def on_responses(app):
    return app.replace("(), False", "(), True")
