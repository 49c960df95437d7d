"""Problems whose evidence and mode probabilities are known independently of the library.

``FAMILIES[name](seed)`` is a random instance, and ``FIXED[name]()`` a single hard case. Each is
a ``Problem``. Seeds below 1000 are for development; reports use fresh ones.
"""

from . import fixed, geometry, held_out, mixtures, modes, periods, waveforms


def _by_name(*functions):
    return {function.__name__: function for function in functions}


FAMILIES = _by_name(
    periods.one_signal,
    periods.two_signals,
    periods.three_signals,
    waveforms.orbit,
    waveforms.burst,
    waveforms.transits,
    waveforms.pulsar,
    mixtures.mixture,
    mixtures.clusters,
    mixtures.blended_lines,
    mixtures.spike_and_slab,
    modes.ambiguous_objects,
    modes.unknown_signs,
    modes.separate_modes,
    modes.spike,
    modes.factors,
    modes.shell,
    modes.polarisation,
    modes.phase_loop,
    geometry.funnel,
    geometry.pooled_counts,
    geometry.saturation,
    geometry.decays,
    geometry.heavy_tails,
    geometry.regression,
    geometry.skewed,
    geometry.sparse_counts,
    held_out.chirp,
    held_out.epicentre,
    held_out.red_noise,
)
FIXED = _by_name(
    fixed.aliases,
    fixed.aliases_with_offsets,
    fixed.interchangeable_signals,
    fixed.one_ambiguous_object,
    fixed.two_eccentric_planets,
    fixed.needle_at_initval,
)
