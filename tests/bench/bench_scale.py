"""Scale: 2,000 launches in a row, and launches with more and more mounts and rules."""

import statistics

LAUNCHES = 2000
BLOCKS = 5
SIZES = (10, 100, 1000)
ROUNDS = 100
KINDS = {  # the config's form, and one item's
    "mounts": ("mount: [%s]", '{ src: "project/f#" dst: "/data/m#" }'),
    "permissions": ("permission: [%s]", '{ effect: DENY path: "f#" }'),
    "wildcards": ("permission: [%s]", '{ effect: DENY path: "f#-*" }'),
    "allow rules": ("network { allow: [%s] }", '"host#.test"'),
}


def config(kind, count):
    form, item = KINDS[kind]
    return form % ", ".join(item.replace("#", str(i)) for i in range(count))


def in_a_row(bench):
    """A plain spawn between the launches takes the machine's own drift out."""
    times = bench.time([[bench.stockade, "run", "--", "/bin/true"], ["/bin/true"]], LAUNCHES)
    size = LAUNCHES // BLOCKS
    ratios = []
    for at in range(0, LAUNCHES, size):
        launch, spawn = (statistics.median(samples[at : at + size]) for samples in times)
        ratios.append(f"{launch / spawn:.2f}")
    print(f"  each {size} launches, as a ratio to no jail: {', '.join(ratios)}")


def run(bench):
    in_a_row(bench)
    (bench.dir / "project").mkdir()
    for index in range(SIZES[-1]):
        (bench.dir / f"project/f{index}").touch()
        (bench.dir / f"project/f{index}-").touch()
    for kind in KINDS:
        commands = {}
        for count in SIZES:
            path = bench.dir / f"{kind}-{count}.txtpb"
            path.write_text(config(kind, count))
            launch = [bench.stockade, "run", "-w", "project", "-c", path]
            commands[f"{count:,} {kind}"] = [*launch, "--", "/bin/true"]
        few, some, many = bench.compare(commands, f"{SIZES[0]} {kind}", ROUNDS).values()
        steps = (some - few) / (SIZES[1] - SIZES[0]), (many - some) / (SIZES[2] - SIZES[1])
        print(f"  each adds {steps[0] * 1000:.1f} µs up to 100, and {steps[1] * 1000:.1f} µs after")
