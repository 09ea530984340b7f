"""What four dm_control tasks observe and reward, read straight from MuJoCo's arrays.

Each function takes a model and its data, and returns a reader: a function that gives the observation and the reward
rate at the present instant. They equal dm_control's, whose numbers these are, without its look-ups by name.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from driftwise.core.arrays import Floats

Reader = Callable[[], tuple[Floats, float]]


def cheetah_run(model: Any, data: Any) -> Reader:
    pose, velocity, motion = data.qpos[1:], data.qvel, data.sensor("torso_subtreelinvel").data
    return lambda: (np.concatenate((pose, velocity)), _clipped(motion.item(0) / 10))


def walker_run(model: Any, data: Any) -> Reader:
    torso, motion = data.body("torso"), data.sensor("torso_subtreelinvel").data
    frames, height, frame, velocity = data.xmat[1:, 0:3:2], torso.xpos[2:], torso.xmat, data.qvel

    def read() -> tuple[Floats, float]:
        standing = (3 * _tall(height.item(), 1.2, 0.6) + (1 + frame.item(8)) / 2) / 4
        return np.concatenate((frames.ravel(), height, velocity)), standing * (5 * _clipped(motion.item(0) / 8) + 1) / 6

    return read


def quadruped_run(model: Any, data: Any) -> Reader:
    import mujoco

    def sensors(*kinds: Any) -> Any:
        chosen = model.sensor_adr[np.isin(model.sensor_type, [int(kind) for kind in kinds])]
        return (chosen[:, None] + np.arange(3)).ravel()

    kind, hinges = mujoco.mjtSensor, model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
    angles, turning = model.jnt_qposadr[hinges], model.jnt_dofadr[hinges]
    inertial = sensors(kind.mjSENS_GYRO, kind.mjSENS_ACCELEROMETER)
    forces = sensors(kind.mjSENS_FORCE, kind.mjSENS_TORQUE)
    pose, velocity, muscles, readings = data.qpos, data.qvel, data.act, data.sensordata
    motion, upright = data.sensor("velocimeter").data, data.body("torso").xmat[8:]

    def read() -> tuple[Floats, float]:
        own = pose[angles], velocity[turning], muscles, motion, upright
        observation = np.concatenate((*own, readings[inertial], np.arcsinh(readings[forces])))
        return observation, _clipped((1 + upright.item()) / 2) * _clipped((1 + motion.item(0) / 5) / 2)

    return read


def humanoid_walk(model: Any, data: Any) -> Reader:
    torso, head, motion = data.body("torso"), data.body("head").xpos[2:], data.sensor("torso_subtreelinvel").data
    limbs = np.array([model.body(f"{side}_{limb}").id for side in ("left", "right") for limb in ("hand", "foot")])
    joints, places, centre, frame = data.qpos[7:], data.xpos, torso.xpos, torso.xmat.reshape(3, 3)
    velocity, control = data.qvel, data.ctrl

    def read() -> tuple[Floats, float]:
        reach = ((places[limbs] - centre) @ frame).ravel()
        standing = _tall(head.item(), 1.4, 0.35) * _clipped((1 + frame.item(8)) / 1.9)
        thrift = 1 - float(control @ control) / len(control) / 5
        moving = (5 * _clipped(math.hypot(motion.item(0), motion.item(1))) + 1) / 6
        return np.concatenate((joints, head, reach, frame[2], motion, velocity)), standing * thrift * moving

    return read


def _clipped(value: float) -> float:
    return 0.0 if value < 0 else 1.0 if value > 1 else value


def _tall(height: float, enough: float, margin: float) -> float:
    """1 from `enough` upwards, and a Gaussian below it that has fallen to a tenth at the margin."""
    return 1.0 if height >= enough else math.pow(0.1, ((enough - height) / margin) ** 2)
