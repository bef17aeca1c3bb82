"""One answer for a whole job: what holds it, by how much, and the least that would let it start."""

from scheduler.insight.jobs.answer import Change, Fix, JobExplanation
from scheduler.insight.jobs.explanation import explain_job
from scheduler.insight.jobs.finding import pods_of_job
from scheduler.insight.jobs.holding import what_holds
from scheduler.insight.jobs.text import job_lines

__all__ = ["Change", "Fix", "JobExplanation", "explain_job", "job_lines", "pods_of_job", "what_holds"]
