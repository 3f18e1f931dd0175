"""Submits one job array, and tries again with less where Slurm refuses it or does not answer."""

import math
import time
from collections.abc import Collection
from dataclasses import replace

from tuner.cluster.allocation import Need
from tuner.cluster.slurm import commands as slurm
from tuner.cluster.slurm import options
from tuner.cluster.slurm.queue import Queue
from tuner.store.sweeps.folder import Version
from tuner.store.sweeps.submissions import Submission, Submissions

SBATCH_TRIES = 3
_NOT_ABOUT_THE_REQUEST = (slurm.NO_ANSWER, slurm.ARRAY_TOO_LARGE, slurm.QUOTA_FULL)


class Submitter:
    def __init__(self, submissions: Submissions, queue: Queue) -> None:
        self._submissions, self._queue = submissions, queue
        self.submitted: list[Submission] = []
        self.refusal: slurm.SlurmError | None = None
        self.notes: list[str] = []  # what Slurm refused, and jobs now do without
        self._largest_array = math.inf
        self._last_sbatch = -math.inf

    def refused(self, version: Version) -> set[str]:
        """What Slurm has refused of this version's jobs. It is not asked for again."""
        return {each.refused for each in self._submissions.read() if each.version == version.number}

    def submit(self, version: Version, intent: Submission, need: Need) -> bool:
        """Submit a job. If Slurm refuses it, what may be the cause is left out, one thing after another."""
        request = version.request.choices[intent.choice]
        without = self.refused(version)
        intent = replace(intent, partition=self._only_partition(intent))
        extras = [name for name in options.extras(need) if name not in without]
        partitions = [] if intent.partition else options.single_partitions(request)
        note = ""
        while True:
            asked = options.leaving_out(intent, without)
            job = self._sbatch(version, asked, () if options.BAD_NODES in without else need.bad_nodes)
            if job is None:
                return False  # it may be queued; whoever sees its comment will count it
            if job or not self.refusal or any(map(self.refusal.says, _NOT_ABOUT_THE_REQUEST)):
                break
            said = str(self.refusal).partition("\n")[0]
            if extras:
                without.add(name := extras.pop(0))
                # The nodes that are left out may be all that there are, but only for now.
                intent = replace(intent, refused=name if name in options.INSTEAD else "")
                note = f"Slurm refused {options.INSTEAD[name]} ({said})." if intent.refused else ""
            elif partitions:
                intent = replace(intent, partition=partitions.pop(0), refused="")
                note = f"Slurm refused the list of partitions, so jobs go to {intent.partition} ({said})."
            else:
                break
        if job:
            self.notes += filter(None, [note])
        else:
            asked = replace(asked, refused=self._note_refused_type(version, intent))
        self._submissions.settle(asked, job)
        return bool(job)

    def _note_refused_type(self, version: Version, intent: Submission) -> str:
        """How to record that this one of several types of GPU cannot be had; empty if that is not so."""
        error = self.refusal
        if not (error and version.request.other_gpus) or intent.after:
            return ""
        if any(map(error.says, _NOT_ABOUT_THE_REQUEST)):
            return ""
        name, said = version.request.choices[intent.choice].gpu_type, str(error).partition("\n")[0]
        self.notes.append(f"Slurm refused jobs with {name} GPUs ({said}).")
        return options.refused_gpu_type(intent.choice)

    def _sbatch(self, version: Version, intent: Submission, bad_nodes: Collection[str]) -> str | None:
        """The id of as large an array as Slurm takes; empty if it takes none; None if that is unknown."""
        size, silences, job = int(min(intent.workers, self._largest_array)), 0, ""
        script = self._submissions.sweep.script(version.number, intent.choice)
        folder = self._submissions.starting_folder(intent)
        while size and not job:
            time.sleep(max(0.0, self._last_sbatch + version.profile.submit_spacing - time.monotonic()))
            words = options.sbatch_options(version.request, intent, size, bad_nodes)
            try:
                job = slurm.sbatch(script, words, self._queue.cluster, folder)
            except slurm.SlurmError as error:
                self.refusal = error
                if error.says(slurm.NO_ANSWER):
                    silences += 1
                    if (found := self._look_for(intent)) is None:
                        return None
                    job = found
                    size = size if job or silences < SBATCH_TRIES else 0
                elif error.says(slurm.ARRAY_TOO_LARGE) or error.says(slurm.QUOTA_FULL):
                    size = size // 2
                    self._largest_array = max(size, 1)
                else:
                    size = 0
            self._last_sbatch = time.monotonic()
        if job:
            self.submitted.append(replace(intent, job=job, workers=size))
        return job

    def _only_partition(self, intent: Submission) -> str:
        """Where earlier jobs like this one went after their list of partitions was refused."""
        alike = (intent.version, intent.choice)
        earlier = (each for each in self._submissions.read() if (each.version, each.choice) == alike)
        return next((each.partition for each in earlier if each.job and each.partition), "")

    def _look_for(self, intent: Submission) -> str | None:
        """The id of a job that Slurm took without saying so; empty when it took none; None when unknown."""
        jobs = None
        for _ in range(2):
            time.sleep(min(5.0, max(1.0, self._queue.poll_seconds)))
            jobs = self._queue.jobs(fresh=True)
            for job in (jobs or {}).values():
                if job.comment == intent.token:
                    return job.array
        return None if jobs is None else ""
