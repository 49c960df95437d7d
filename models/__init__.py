"""Worked problems. Each factory returns a plain ``pm.Model`` and samples nothing.

The model stands alone: ``model=None`` keeps it out of any ``with`` block around the call.
"""

from bayeslogic.models.coulomb_charge import coulomb_charge as coulomb_charge
from bayeslogic.models.counting_experiment import counting_experiment as counting_experiment
from bayeslogic.models.diagnostic_test import diagnostic_test as diagnostic_test
from bayeslogic.models.frequency import frequency as frequency
from bayeslogic.models.hubble_constant import hubble_constant as hubble_constant
from bayeslogic.models.hypotheses import hypotheses as hypotheses
from bayeslogic.models.on_off import on_off as on_off
from bayeslogic.models.periodic_signal import periodic_signal as periodic_signal
from bayeslogic.models.source_direction import source_direction as source_direction
from bayeslogic.models.spectral_fit import spectral_fit as spectral_fit
from bayeslogic.models.spectral_line import spectral_line as spectral_line
from bayeslogic.models.star_distance import star_distance as star_distance
from bayeslogic.models.wet_roads import wet_roads as wet_roads
