from tests.harness import node

GPU = "nvidia.com/gpu"
HEADER = f"name,submit,duration,limit,pods,{GPU}"


def gpu_nodes(count, gpus=8, **spec):
    return [node(f"n{i}", {"cpu": "64", GPU: str(gpus)}, **spec) for i in range(count)]


def history(cli, *rows, more=""):
    path = cli.folder / "jobs.csv"
    path.write_text("\n".join([HEADER + more, *rows]), encoding="utf-8")
    return path


def replayed(cli, nodes, *rows, more="", options=()):
    return cli.json("replay", history(cli, *rows, more=more), "--snapshot", nodes, *options)


def spans(answer):
    return {job["name"]: [(run["start"], run["end"]) for run in job["runs"]] for job in answer["jobs"]}
