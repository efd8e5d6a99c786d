"""The persistent worker of walk.json. Its argument is a folder of SQLite files,
whose tables have the columns id and total. It needs qflow on its PATH."""
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

FOLDER = Path(sys.argv[1]).resolve()


def query(file, statement, args=()):
    with closing(sqlite3.connect((FOLDER / file).as_uri() + "?mode=ro", uri=True)) as db:
        return db.execute(statement, args).fetchall()


def more(name, items):
    """A reply that replaces its task with one for each item."""
    return {"Properties": {"Qflow-Map": name}, "Body": items}


def folder(_item, _properties):
    return more("database", [{"File": path.name} for path in sorted(FOLDER.glob("*.db"))])


def database(item, _properties):
    tables = query(item["File"], "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
    return more("table", [{**item, "Table": '"' + name.replace('"', '""') + '"'} for (name,) in tables])


def table(item, properties):
    plan = subprocess.check_output(["qflow", "partition", "--json", f"--uri=sqlite:{FOLDER / item['File']}",
                                    f"--table={item['Table']}", "--key=id", f"--size={properties.get('size', 10000)}"])
    return more("page", [{**json.loads(part), **item} for part in plan.splitlines()])


def page(item, _properties):
    statement = f"SELECT count(*), coalesce(sum(total), 0) FROM {item['Table']} WHERE {item['Where']}"
    [(rows, total)] = query(item["File"], statement, item["Args"])
    return {"Properties": {"Rows": rows, "Total": total}}


for line in sys.stdin:
    task = json.loads(line)
    level = task["Properties"].get("Qflow-Task")
    step = {None: folder, "database": database, "table": table, "page": page}[level]
    try:
        reply = step(level and json.loads(task["Body"]), task["Properties"])
    except (sqlite3.Error, subprocess.CalledProcessError) as error:
        reply = {"Properties": {"ReturnCode": 1, "Qflow-Error": str(error)}}
    print(json.dumps(reply), flush=True)
