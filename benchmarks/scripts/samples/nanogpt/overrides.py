import ast
import sys

for word in sys.argv[1:]:
    if "=" not in word:
        print(open(word).read())
        exec(open(word).read())
        continue
    name, text = word[2:].split("=")
    if name not in globals():
        raise ValueError(f"Unknown config key: {name}")
    try:
        given = ast.literal_eval(text)
    except (SyntaxError, ValueError):
        given = text
    assert type(given) is type(globals()[name])
    print(f"Overriding: {name} = {given}")
    globals()[name] = given
