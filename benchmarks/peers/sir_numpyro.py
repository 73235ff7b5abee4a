"""The SIR model of benchmarks/equations.py in NumPyro, with epidsl's solver. It saves its draws as [chains, draws, unknowns]."""

import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions

SUBSTEPS = 4


def model(in_bed: jax.Array) -> None:
    beta = numpyro.sample("beta", distributions.TruncatedNormal(2, 1, low=0))
    gamma = numpyro.sample("gamma", distributions.TruncatedNormal(0.4, 0.5, low=0))
    noise = numpyro.sample("noise", distributions.Exponential(5))

    def change(x: jax.Array) -> jax.Array:
        infections = beta * x[0] * x[1] / 763
        return jnp.stack([-infections, infections - gamma * x[1]]) / SUBSTEPS

    def substep(x: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        k1 = change(x)
        k2 = change(x + k1 / 2)
        k3 = change(x + k2 / 2)
        x = x + (k1 + 2 * k2 + 2 * k3 + change(x + k3)) / 6
        return x, x[1]

    infectious = jax.lax.scan(substep, jnp.array([762.0, 1.0]), length=SUBSTEPS * len(in_bed))[1][SUBSTEPS - 1 :: SUBSTEPS]
    numpyro.sample("in_bed", distributions.NegativeBinomial2(infectious, 1 / noise), obs=in_bed)


if __name__ == "__main__":
    numpyro.enable_x64()
    numpyro.set_host_device_count(4)
    folder = Path(sys.argv[1])
    sampler = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=400, num_samples=700, num_chains=4, progress_bar=False)
    sampler.run(jax.random.key(0), jnp.array(json.loads((folder / "data.json").read_text())["in_bed"]))
    draws = sampler.get_samples(group_by_chain=True)
    np.save(folder / "draws.npy", np.stack([draws[name] for name in ("beta", "gamma", "noise")], axis=2))
