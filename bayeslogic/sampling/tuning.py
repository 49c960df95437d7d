"""The constants that trade the samplers' speed against their reach, each with its reason."""

NOISE_NATS = 0.5
"""A point whose log density has larger rounding errors counts for nothing."""
NEGLIGIBLE_NATS = 11.0
"""A mode this far below the heaviest does not matter, even if Laplace errs a hundredfold."""

# The search.
MOST_DIMENSIONS = 1000
"""Beyond this, dense matrices cost more than they give, and there is no global search."""
PRIOR_DRAWS = 16_384
"""A basin is found if a few of them fall in it. Past 30 coordinates ever fewer are taken, since
they show ever less."""
DRAWS_FOR_EACH_COORDINATE = 820
"""A posterior takes no more than these: with few coordinates, basins are large."""
FIRST_STARTS, MOST_STARTS = 24, 768
"""Local optimisations. With the first, a basin of a fifth of the prior is missed once in 200."""
UNSEEN_SHARE = 0.003
"""The mass of the modes not yet found, by Good and Turing's estimate, at which to stop."""
MOST_MODES = 800
"""Six interchangeable components make 720. Each mode slows every draw of the proposal."""
SCAN_POINTS, SCAN_REACH = 32, 4.2
"""A scan's first grid, in normal scores of the prior: it leaves out 3e-5 of it."""
FINEST_SHARES = 2.0**-17, 2.0**-22
"""Of a coordinate's prior, below which a scan divides no further. The second resolves a million
modes, and is used only if the best mode needs it: a poor one may be as spiky as it likes."""
UNRESOLVED_SHARE = 0.02
"""Of a prior, that the scan through the best mode may leave."""
RUGGED_MAXIMA = 32
"""A coordinate with more maxima than this has more than the first optimisations can visit."""
AGREEING_SEARCHES = 3
"""For each rugged coordinate. A search may go wrong on each, at even odds at the worst."""
PATIENCE = 8
"""So many times that number may instead end lower. The next would then seldom set a record."""
SAME_FIT_NATS = 2.0
"""Two searches agree if the log densities of their best modes differ by less."""
TIED_MODES = 18
"""From which ties are sought. Three components have six labellings, and each may be the spare."""
RIDGE_ROUNDS = 8
"""Of moves along the ridges of ties, each followed by a refit with more components."""

# Hamiltonian Monte Carlo.
ACCEPTANCE = 0.7
"""Near the optimum for many dimensions (Beskos et al. 2013)."""
TRAJECTORY, MOST_LEAPFROGS = 1.0, 10
"""A quarter of a Gaussian's period gives an independent draw. From 50 coordinates on more
leapfrogs are allowed, since the independent proposals then cost more and give less."""

# Tempering.
PARTICLES = 128
"""They only find regions and do not weigh them. One with 3% of the mass is then seldom missed."""
SURVIVING_SHARE = 0.4
"""The effective share of the particles after each step in temperature."""

# The population.
CHAINS = 256
"""Enough for their scatter to give the error to 5%, and for a batch to outweigh its overhead."""
PROPOSALS = 8
"""Independent ones for each Hamiltonian move, which costs about as much as they do."""
DRAWS_IN_EACH_CHAIN = 4
"""Effective ones. With fewer, a chain has not forgotten where it started."""
UNCOVERED_WEIGHT = 30.0
"""In units of the mean weight. A chain above it waits as many proposals for its next move."""
TAIL_PROBES = 64
"""After each run. Each costs about as much as one chain's sweep."""
MOST_COMPONENTS = 40
"""Of the fitted mixture. More would cost more to evaluate than most models do."""
MODE_NUMBERS = 60_000
"""In the covariances of the proposal's modes, and in those of its components, likewise."""
LEAST_SHARE = 0.04
"""Of each part of the proposal. It bounds the loss if that part is the only one that is right."""
MOST_SWEEPS = 800
"""At the default precision: some millions of evaluations, after which the answer is a refusal."""
TELLING_SWEEPS = 128
"""After a run so long the proposal improves little, and its error foretells those of later ones."""

# NUTS.
NUTS_CHAINS, MOST_R_HAT = 4, 1.01
"""As Vehtari et al. (2021) advise."""
NUTS_ACCEPTANCES = (0.8, 0.92, 0.98, 0.995)
"""Each is tried if the one before it diverges."""
NUTS_ATTEMPTS = 7
"""Where it is the only sampler. Each run shapes the next."""
COORDINATES_FOR_A_RETRY = 40
"""With fewer, the global sampler finishes from a failed run's draws sooner than NUTS would."""
WARP_REACH, STRONGEST_WARP = 4.0, 0.8
"""In standard deviations; and so that a warp's slope stays between 0.2 and 1.8."""
