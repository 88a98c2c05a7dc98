import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_jev.grading.shell_commands import classify_command

STRENGTH = ["read", "write", "execute"]
# One command a line; ⏎ stands for a line break inside one.
READ = r"""
ls -la
/bin/ls
\ls "my folder"
cat a.txt b.txt
grep -rn 'rm -rf' . | head -20
find . -name '*.py' -type f
find . -name '*.py' -exec grep -l x {} +
find . -exec cat {} \;
head -n 5 a && tail -f b
sed -n '1,30p' a.py
sed -n "${start},$((start + 5))p" a.py
sed -n '/w x/,$p' a.py
sed 's/a/w b/g; s|e|e|' a
sed -e '/^i/d' -e '$!N' -- -i
sed -n '/start/,/end/{/skip/!p}' a
git status
git log --oneline -5
git diff HEAD~1 -- src
git -C repo --no-pager show HEAD:a.py
git branch -avv
git branch --contains abc
git tag -l 'v*'
git stash list
git remote -v
git config --get user.name
for f in *.py; do echo "$f"; wc -l "$f"; done
while read -r f; do [ -f "$f" ] || continue; cat "$f"; done < list
if [[ a > b ]]; then ls; else pwd; fi
case $1 in a) ls;; *) pwd;; esac
ls 2>&1
ls >/dev/null 2>&1
ls &>/dev/null
ls 2>"/dev/null"
echo oops >&2
ls 2>&-
grep '>' a
echo "a > b"
echo a \> b
echo '$(rm x) `rm y`'
echo "\$(rm x)"
echo $((2 > 1))
ls # > out; rm x
cd src
printf '%s\n' a
test -f a
true
X=1
export X=1
LC_ALL=C sort -to -k2 a | uniq -f 1
echo $(cat a) `pwd`
diff <(ls a) <(ls b)
ls > >(wc -l)
(cd a; ls) && { pwd; }
! grep -q x a
ls \⏎  -la
cat <<EOF⏎rm x > y⏎EOF
cat <<'EOF'⏎$(rm x) `rm y`⏎EOF
cat <<EOF⏎it's "$(pwd)" \`rm y\`⏎EOF
grep x <<< "$text"
awk '$1 > "a" { print $2 }' f
awk -F'|' '/a|b/ || $3 >= 2 { print ($1 > 2), "x > y | z" }' f
awk '{ print > "/dev/stderr" }' f
ls | tee /dev/null
env
env -i A=1 ls
ls | xargs -I{} -n 1 cat {}
timeout -s KILL 5 cat a
time nice -n 5 ls
bash -lc 'ls | wc -l'
bash -euo pipefail -c "sh -c \"cat a\""
command -v rm
rg -n TODO src
cat 会议.txt
"""
WRITE = r"""
echo a > f
echo a>>f
> f
ls 2> errors
ls &> all
ls >& all
ls >| f
ls > "$out"
ls > /dev/null.txt
ls > 1
{ ls; pwd; } > f
for f in *; do cat $f; done > all
cat > f <<EOF⏎npm test⏎EOF
cat <<'EOF' > f⏎`rm x`⏎EOF
cat <<-EOF >> f⏎	text⏎	EOF
cat <<EOF | tee f⏎text⏎EOF
tee <<EOF f⏎text⏎EOF
sort -o out in
sort -nro out in
sort in --output=out
uniq in out
tree -o out
git diff --output=a.patch
git log --output log.txt
find . -fprint out
find . -exec cp {} backup ';'
ls | tee f
ls | sudo tee -a /etc/f
sed -i 's/a/b/' f
sed -Ei.bak 's/a/b/' f
sed -i '' 's/a/b/' f
sed -i '3i\new line' f
sed -i "s/$old/$new/" f
sed 's/a/b/' --in-place f
sed 2>/dev/null -i s/a/b/ f
sed -n 'w out' f
sed 's/a/b/w out' f
awk '{ print $1 > name }' f
awk -i inplace '{ print }' f
cp a b
mv a b
touch a
X=$(ls > f)
ls | xargs touch
bash -lc 'echo a > f'
/usr/bin/time -o times ls
"""
EXECUTE = r"""
npm test
npm test > log
rm a
mkdir a
git commit -m 'ls'
git checkout .
git branch new
git branch -D old
git tag v1
git stash
git remote add a b
git config user.name x
find . -delete
find . "-del"ete
ls | find . 2>/dev/null -delete
find . -exec rm {} \;
find . -exec ls {} \; -delete
python <<EOF⏎print(1)⏎EOF
cat <<EOF | sh⏎ls⏎EOF
cat > f <<EOF && python f⏎text⏎EOF
cat > f <<EOF⏎text⏎EOF⏎python f
cat <<EOF⏎`rm x`⏎EOF
cat > f <<EOF⏎  $(rm x)⏎EOF
echo $(rm a)
echo "`rm a`"
echo ${x:-`rm a`}
echo ${x#$(rm a)}
X=$(npm test)
export X=$(npm test)
cat <(npm test)
ls > $(mktemp)
ls & rm a
./test
scripts/ls
$CMD a
eval ls
source env.sh
env A=1 npm test
env -S'rm a'
ls | xargs rm
timeout 5 pytest
sudo -i
bash
bash run.sh -c ls
bash -lc 'ls; rm a'
sed 's/a/b/e' f
sed '1e date' f
sed -f script f
awk 'BEGIN { system("ls") }'
awk '{ print | cmd }' f
rg --pre=unzip x
fd -x rm
date -s tomorrow
echo 'unclosed
ls |
if ls; then
"""
CASES = [
    (line.replace("⏎", "\n"), kind)
    for kind, lines in zip(STRENGTH, (READ, WRITE, EXECUTE), strict=True)
    for line in lines.strip().split("\n")
]
# The last three do not parse, and a comment or heredoc would swallow what is joined to it.
PARTS = st.sampled_from([case for case in CASES[:-3] if "<<" not in case[0] and " # " not in case[0]])


@pytest.mark.parametrize(("command", "kind"), CASES)
def test_commands(command, kind):
    assert classify_command(command) == kind


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        (["bash", "-lc", "cat a | head"], "read"),
        (["bash", "-lc", "cat a > b"], "write"),
        (["grep", ">", "a; rm b"], "read"),
        (["head", "-n", 5, "a"], "read"),
        (["ls -la"], "read"),
        (("rm", "a"), "execute"),
        ("cd a\r\nls\r\n", "read"),
        ("cat \ud800", "read"),
        *[(nothing, "execute") for nothing in ("", " \n", [], None, 5, {"cmd": "ls"}, ["ls", None])],
    ],
)
def test_lists_and_other_values(command, kind):
    assert classify_command(command) == kind


@given(st.lists(PARTS, min_size=2, max_size=4), st.sampled_from(["; ", " && ", " || ", " | ", "\n"]))
def test_the_strongest_part_wins(parts, joint):
    strongest = max((kind for _, kind in parts), key=STRENGTH.index)
    assert classify_command(joint.join(f"{{ {command}; }}" for command, _ in parts)) == strongest


@given(PARTS, st.sampled_from(["bash -lc {}", "env A=1 sh -c {}", "timeout 5 xargs sh -c {}"]))
def test_a_wrapper_has_the_class_of_what_it_runs(part, wrapper):
    command, kind = part
    assert classify_command(wrapper.format(shlex.quote(command))) == kind
    assert classify_command(f"echo $( {command} )") == kind


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"])))
def test_quoted_text_is_only_text(text):
    assert classify_command(f"echo {shlex.quote(text)}") == "read"


PIECES = st.lists(st.sampled_from(sorted({word for command, _ in CASES for word in command.split(" ")})))


@given(st.text() | PIECES | PIECES.map(" ".join) | PIECES.map("".join))
def test_it_never_raises(command):
    assert classify_command(command) in STRENGTH


LARGE = {
    "a long heredoc": ("cat > f <<'EOF'\n" + "print(1 << 2)\n" * 10_000 + "EOF", "write"),
    "a long chain": ("ls && " * 800 + "touch a", "write"),
    "a long text": ("echo '" + "a | b\n" * 10_000 + "' > f", "write"),
    "past the limit on syntax": ("ls|" * 60_000 + "ls", "execute"),
    "the same inside quotes": ('echo "$(' + "ls|" * 60_000 + 'ls)"', "execute"),
    "a long sed script": (["sed", "s/a/b/;" * 20_000], "read"),
    "past the length limit": ("ls " * 100_000, "execute"),
    "a list past the length limit": (["ls"] * 200_000, "execute"),
    "deep substitutions": ("echo $(" * 500 + "ls" + ")" * 500, "execute"),
    "deep wrappers": ("env " * 1_000 + "ls", "execute"),
    "deep finds": ("find -exec " * 400 + "ls", "execute"),
    "open brackets": ("( " * 50_000, "execute"),
    "open heredocs": ("cat <<A " * 5_000, "execute"),
}


@pytest.mark.parametrize("name", LARGE)
def test_huge_and_deep_commands(name):
    command, kind = LARGE[name]
    assert classify_command(command) == kind
