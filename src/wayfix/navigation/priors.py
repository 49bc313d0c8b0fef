"""The hand-set numbers of the navigation filter, each with its unit and reason. Noises start here, and are learned."""

# Evidence

SURPRISE = 9.0
"""A squared error in standard deviations: three of them. Past it, a reading's weight falls off."""
FAULT = 25.0
"""Likewise five, which an honest sensor gives a few times in a million. Past it, a fault is likelier."""
SLIGHT = 3.0
"""Likewise under two, which chance gives one time in twelve. Within it, a value is put down to noise."""
SWITCH = 10.0
"""Nats. The prior cost of changing to another hypothesis. One that falls as far behind again is dropped."""
MARGIN = 3.0
"""Nats, or odds of 20 to 1: enough to change a noise level, or to call the track sure."""
FAULT_RATE = 1.0
"""Nats a second against a hypothesis that leaves out a sensor, since sensors mostly work."""
FREEDOM_RATE = 0.2
"""Nats a second against free motion. Where rolling fits as well it coasts far better, which no single fix shows."""
CORRELATION_TIME = 0.5
"""Seconds within which a sensor's errors repeat each other, so that faster readings add no evidence."""
MEMORY = 20.0
"""Seconds over which usual values are averaged: a few manoeuvres."""
LEVEL_STEP = 3.0
"""The ratio of variances between a noise level and the one that is tried against it. A finer step would not show."""
WIDEST_LEVEL = 100.0
"""A learned variance stays within this ratio of its first guess. Further off, the model is wrong, not the guess."""

# What moves

MANOEUVRE_TIME = 2.0
"""Seconds that a turn, a push or a skid lasts."""
TOP_SPEED = 30.0
"""m/s, a motorway's. The spread of a speed that nothing is known of."""
WALK = 1.0
"""m/s. The spread of the speed of something that stays in one place, as an IMU by itself is taken to."""
HOVER = 0.5
"""m/s. What moves freely, more slowly than this and in no steady direction, is holding its place."""
AGILITY = 0.7
"""m/s/√s. How a velocity wanders when nothing measures it, as in town traffic."""
AGILITY_STEP = 6.0
"""The ratio from that to the hardest manoeuvres, and from steady cruising to that."""
TURN_RATE = 0.25
"""rad/s. A usual turn, when nothing measures it."""
GRIP = 2.0
"""m/s². The usual sideways acceleration, which limits turns at speed."""
SLOPE = 0.06
"""rad. The usual slope of the ground."""
STEEP = 0.2
"""rad. A steep slope: that of a climb or a bump, and how far from level a craft is that nothing is known of."""
HILL_LENGTH = 100.0
"""Metres over which a slope lasts."""
SLIP = 0.05
"""m/s. How fast a wheeled base slips, or moves on its springs."""
STILL = 0.005
"""m/s, and rad/s. What is left of speed and turn rate at a standstill."""
CRAB = 0.25
"""A current or wind, as a share of the speed of the craft that it carries."""
CURRENT_TIME = 3600.0
"""Seconds that a current or wind lasts."""
REVERSE = 30.0
"""Metres. Whatever drives further than this one way is going forwards."""
SHUFFLE = 1.0
"""Metres that a standing base may seem to move, which say nothing of the way that it faces."""

# The IMU

GYRO_NOISE = 5e-4
"""rad/√s. A MEMS gyro's angle random walk, beside what its samples show."""
ACCEL_NOISE = 0.02
"""m/s/√s. The same of an accelerometer on a moving craft."""
BIAS_TIME = 30.0
"""Seconds of averaging after which a bias's wander outgrows the noise: the floor of the Allan curve."""
CALIBRATED = 0.005
"""rad/s. The bias of a gyro whose driver has zeroed it, as most do. A raw one's is a setting."""
ACCEL_BIAS = 0.2
"""m/s². A MEMS accelerometer's bias at switch-on."""
SCALE_ERROR = 0.005
"""A sensor's error of scale and alignment, as a share of its reading."""
SHAKE = 0.015
"""The share of a changing reading that vibration and bending turn into an error."""
FIRST_TILT = 0.2
"""rad. How far a first reading of force may be from up, when moving."""
LEVER = 0.25
"""Metres between antenna, IMU and axle, where they are not given. Exact fixes find more than that."""
SQUARE = 0.2
"""rad. An IMU whose axes lie this near the base's was mounted square to it."""
GYRO_RANGE = 35.0
"""rad/s, or 2,000°/s. No gyro reads more, so a larger value is a glitch."""
ACCEL_RANGE = 160.0
"""m/s², or 16 g. Likewise."""
RESOLUTION = 1e-5
"""rad/s, or m/s². Finer than any IMU's noise, so samples that lie on a line this closely are not measured."""
LONGEST_HOLD = 2.5
"""Seconds for which a sample may stand in for later ones. A fix older than this leaves the track coasting."""
LONGEST_GAP = 100.0
"""Seconds of silence after which the old velocity says nothing."""

# Other sensors

DRIFT_TIME = 100.0
"""Seconds that the slow part of a fix's error lasts, as satellites and reflections move."""
LEAST_DRIFT = 0.15
"""The share of a fix's stated variance that is slow, however much fixes scatter."""
SCATTER_TIME = 5.0
"""Seconds over which a sensor's scatter is averaged. It changes quickly, as between open sky and trees."""
VELOCITY_NOISE = 0.25
"""m/s. The error of a receiver's velocity, where it states none; its fixes wander at about this speed."""
STAMP_JITTER = 0.01
"""Seconds by which a stamp is off, apart from the steady delay."""
EXACT_JITTER = 0.002
"""The same of fixes that set the track's clock."""
CLOCK_WANDER = 0.001
"""s/√s. How that delay changes, as two free-running clocks part."""
EXACT_CLOCK = 0.1
"""Metres. Fixes that state this or better set the track's clock, since a delay would show beside their error."""
CLOCK_RESOLUTION = 3 * STAMP_JITTER
"""Seconds to which a jump of the fixes' clock is searched for: what stands out of jitter. The rest is their delay."""
FASTEST = 1000.0
"""m/s, or three times the speed of sound. A fix that states more is garbled."""
WHEEL_RANGE = 160.0
"""m/s. No wheels go faster, so a larger value is a glitch."""
WHEEL_LAG = 0.03
"""Seconds between the wheels' speed and the IMU's, as each is filtered in its own way."""
SKID = 0.2
"""How far off the wheels' turn rate may be, as a share of it: tracks and skid steering overstate turns."""
FIELD_NOISE = 0.03
"""What a magnetometer reads beside the Earth's field and a steady offset, as a share of the whole."""
FIELD_TIME = 900.0
"""Seconds in which that offset wanders by as much, as the sensor warms and the load changes."""
DECLINATION = 0.25
"""rad. Between magnetic and true north, over most of the inhabited Earth."""
