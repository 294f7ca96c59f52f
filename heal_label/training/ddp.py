"""Several processes that learn as one, through PyTorch's DDP.

This process leads: it alone has the dataset, and gives each helper its share of a step.
"""

import io
import os
import socket
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from heal_label.detection.devices import usable_devices
from heal_label.errors import HealLabelError
from heal_label.training.gt_sampling import GtDatabase
from heal_label.training.learner import Learner, Step
from heal_label.workers import machine
from heal_label.workers.process import Process

_PATIENCE = timedelta(minutes=10)  # a first step compiles the kernels


@contextmanager
def data_parallel(learner: Learner, size: int) -> Iterator[Learner | DdpGroup]:
    if size == 1:
        yield learner
        return
    devices = _devices(next(learner.parameters()).device, size)
    if os.name == "posix":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # the loopback one
    torch.save(learner, packed := io.BytesIO())
    with ExitStack() as stack:
        meeting = Path(stack.enter_context(tempfile.TemporaryDirectory()), "meeting").as_uri()
        stack.enter_context(machine.cores_shared(size))
        helpers: list[Process] = []
        for device in devices[1:]:
            helpers.append(Process(partial(_unpacked, packed.getvalue(), device), machine.cores()))
            stack.callback(helpers[-1].stop)
        for helper in helpers:
            helper.ready.result()
        for rank, helper in enumerate(helpers, 1):
            helper.call("join", meeting, rank, size)
        (leader := _Member(learner)).join(meeting, 0, size)
        stack.callback(dist.destroy_process_group)
        yield DdpGroup(leader, helpers)


class DdpGroup:
    def __init__(self, leader: _Member, helpers: Sequence[Process]) -> None:
        self._leader, self._helpers = leader, helpers

    def learn(self, bank: GtDatabase | None, step: Step) -> bool:
        size = len(self._helpers) + 1
        own, *shares = (
            replace(step, batch=step.batch[rank::size], seed=[*step.seed, rank])
            for rank in range(size)
        )
        if bank is not self._leader.bank:
            self._leader.take(bank)
            for helper in self._helpers:
                helper.call("take", bank)
        answers = [x.call("learn", y) for x, y in zip(self._helpers, shares, strict=True)]
        for helper, answer in zip(self._helpers, answers, strict=True):
            # Or the others would wait for its gradients.
            answer.add_done_callback(partial(_kill_if_failed, helper))
        try:
            has_learnt = self._leader.learn(own)
        except RuntimeError:  # of a lost helper, DDP says only that a connection has closed
            for answer in wait(answers, timeout=5).done:
                answer.result()
            raise
        for answer in answers:
            answer.result()
        return has_learnt


class _Member:
    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self.bank: GtDatabase | None = None

    def join(self, meeting: str, rank: int, size: int) -> None:
        # Gloo for GPUs too. It fails at once when a member is lost, where NCCL would wait.
        dist.init_process_group("gloo", meeting, _PATIENCE, size, rank)
        # It would be of a 1×1 kernel, whose layouts are all the same.
        warnings.filterwarnings("ignore", "Grad strides do not match")
        self._shared = DistributedDataParallel(_AnyLoss(self._learner))

    def take(self, bank: GtDatabase | None) -> None:
        self.bank = bank

    def learn(self, step: Step) -> bool:
        """All go on to the gradients or none does, as each would wait for the others there."""
        has_loss, has_failed = False, True
        try:
            loss, has_loss = self._shared(self.bank, step)
            has_failed = False
        finally:
            votes = torch.tensor([int(has_loss), int(has_failed)])
            dist.all_reduce(votes)
        if goes_on := bool(votes[0] and not votes[1]):
            self._learner.descend(loss, step)
        return goes_on


class _AnyLoss(nn.Module):
    """A loss of 0 in place of none, for a member whose frames teach nothing."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.learner = learner

    def forward(self, bank: GtDatabase | None, step: Step) -> tuple[Tensor, bool]:
        if (loss := self.learner.loss(bank, step)) is not None:
            return loss, True
        return 0 * torch.stack([x.sum() for x in self.parameters()]).sum(), False


def _kill_if_failed(helper: Process, answer: Future[bool]) -> None:
    if not answer.cancelled() and answer.exception():
        helper.kill()


def _unpacked(learner: bytes, device: str) -> _Member:
    if device != "cpu":
        torch.cuda.set_device(device)
    return _Member(torch.load(io.BytesIO(learner), device, weights_only=False))  # from the leader


def _devices(own: torch.device, size: int) -> list[str]:
    if own.type == "cpu":
        return ["cpu"] * size
    gpus = list(dict.fromkeys([str(own), *usable_devices("cuda")]))
    if size > len(gpus):
        raise HealLabelError(
            f"training.processes is {size}, but the number of usable GPUs is {len(gpus)}. Lower it."
        )
    return gpus[:size]
