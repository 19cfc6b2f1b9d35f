"""The posterior draws of a permutation mixture, on one grid or on a random one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._types import Array
from ...data.numbers import seeds
from ...inference.mcmc import Diagnostics, Settings, Tick, Trace, run_chains
from .chains import LEADING, Plan
from .draws import MixtureDraws

#: How many cells the diagnostics look at, beside the parameters, Spearman's rho and the fit.
MONITORED_CELLS = 3

#: The work, in the units of `Plan.cost`, after which a chain that has not converged gives up.
#: It is more under a Mallows base measure, whose chains have no separate modes to be stuck in.
CHAIN_WORK, MALLOWS_WORK = 4e10, 1.5e11

#: The most bytes that the partitions of all the draws may take.
MAX_BYTES = 2**32


class _Stream:
    """The chains on one grid."""

    def __init__(self, plan: Plan, chains: int, settings: Settings, tick: Tick | None) -> None:
        self.chains = plan.warm(chains, settings.rng, settings.threads, tick)
        self._count, self._cells = chains, plan.followed()
        self._view: tuple[Array, Array, Array] | None = None

    def run(self, wanted: Array, thin: int, tick: Tick) -> tuple[list[bytes], Array, Array]:
        """The partitions, parameters and monitors of ``wanted[c]`` draws for each chain c."""
        draws = wanted.tolist() if self._count > 1 else [int(wanted.sum())]
        runs = self.chains.run(draws, thin, self._cells, True, tick)
        series = [values.reshape(-1, LEADING + len(self._cells)) for _, values in runs]
        values = np.concatenate(series)
        if self._view is None:
            self._view = _view(values, series)
        columns, centre, scale = self._view
        partitions = [partition for made, _ in runs for partition in made]
        return partitions, values[:, :2], (values[:, columns] - centre) * scale


def _view(values: Array, series: Sequence[Array]) -> tuple[Array, Array, Array]:
    """The columns to monitor, and how to standardise them so that grids can be pooled."""
    centre, deviation = values.mean(axis=0), values.std(axis=0)
    # A quantity that the model fixes differs between draws by rounding alone.
    varies = deviation > 1e-11 * (1 + np.abs(centre))
    scale = varies / np.where(varies, deviation, 1.0)
    length = max(1, len(values) // 100)
    batches = [s[: len(s) // length * length].reshape(-1, length, s.shape[1]) for s in series]
    slowness = np.concatenate(batches).mean(axis=1).std(axis=0) * scale
    slowest = LEADING + np.argsort(-slowness[LEADING:], kind="stable")
    columns = np.concatenate([np.arange(LEADING), np.resize(slowest, MONITORED_CELLS)])
    return columns, centre[columns], scale[columns]


class _Sampler:
    """Each draw picks a grid by its probability, and moves on that grid's chain."""

    thin = 1

    def __init__(self, plans: Sequence[Plan], probabilities: Array, settings: Settings) -> None:
        self._plans, self._probabilities, self._settings = plans, probabilities, settings
        self._streams: dict[int, _Stream] = {}
        # A grid that is seldom picked has one chain, which serves in place of all.
        self._chains = np.where(probabilities < 0.05, 1, settings.chains)
        self.warmup = sum(
            plan.warmup for plan, p in zip(plans, probabilities, strict=True) if p >= 0.05
        )
        cost = probabilities @ [plan.cost for plan in plans]
        work = CHAIN_WORK if plans[0].model.symmetric else MALLOWS_WORK
        self.max_sweeps = max(int(min(work / cost, 5e5)), 3 * settings.draws, 3000)

    def warm_up(self, tick: Tick) -> None:
        for i in np.flatnonzero(self._probabilities >= 0.05).tolist():
            self._stream(i, tick)

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        shape = (self._settings.chains, draws)
        which = self._settings.rng.choice(len(self._plans), shape, p=self._probabilities)
        states, pairs = np.empty(shape, object), np.empty((*shape, 2))
        monitor = np.empty((*shape, LEADING + MONITORED_CELLS))
        for i in np.unique(which):
            here = which == i
            made, pairs[here], monitor[here] = self._stream(i).run(here.sum(axis=1), thin, tick)
            states[here] = np.fromiter(made, object, len(made))
        return {"state": states, "parameters": pairs, "which": which, "monitor": monitor}

    def divergences(self) -> int:
        return sum(stream.chains.divergences() for stream in self._streams.values())

    def _stream(self, i: int, tick: Tick | None = None) -> _Stream:
        if i not in self._streams:
            self._streams[i] = _Stream(self._plans[i], int(self._chains[i]), self._settings, tick)
        return self._streams[i]


def sample(
    plans: Sequence[Plan], probabilities: Array, settings: Settings
) -> tuple[list[MixtureDraws], Array, Diagnostics]:
    """The draws on each grid that was picked, which of those each draw is on, and diagnostics."""
    needed = max(settings.size, 1600) * (probabilities @ [_bytes(plan) for plan in plans])
    if needed > MAX_BYTES:
        raise ValueError(
            f"the draws would take about {needed / 2**30:.0f} GiB, over the limit of "
            f"{MAX_BYTES // 2**30}; ask for fewer draws (down to 400 a chain) or a smaller k"
        )
    sampler = _Sampler(plans, probabilities, settings)
    trace, diagnostics = run_chains(sampler, settings)
    choices = {**diagnostics.choices, "sampler": plans[int(probabilities.argmax())].sampler}
    diagnostics = replace(diagnostics, divergences=sampler.divergences(), choices=choices)
    used, which = np.unique(trace["which"], return_inverse=True)
    states = [trace["state"][which == i] for i in range(len(used))]
    del trace["state"]
    parts = [
        MixtureDraws.packed(
            plans[plan].model, made, trace["parameters"][which == i], seeds(settings.rng, len(made))
        )
        for i, (plan, made) in enumerate(zip(used, states, strict=True))
    ]
    return parts, which, diagnostics


def _bytes(plan: Plan) -> float:
    """About the size of one partition."""
    if plan.model.listed is not None:
        return 5 * min(plan.blocks, len(plan.model.listed))
    k, n, alpha = plan.model.k, plan.counts.total, plan.guess.alpha
    if not plan.model.symmetric and plan.sampler == "table":
        return 3 * plan.blocks + (plan.blocks - alpha * n / (alpha + n)) * k * np.log2(2 * k) / 7
    return 3 * plan.blocks + (2 if k < 128 else 3) * k * alpha * np.log1p(n / (k * alpha))


def sample_conjugate(plan: Plan, settings: Settings) -> MixtureDraws:
    """Independent draws, for data that have only one partition."""
    chain = plan.start(1, settings.rng, 1)
    partition = chain.run([1], 1, [], True, None)[0][0][0]
    return MixtureDraws.given(plan.model, partition, settings.size, settings.rng)
