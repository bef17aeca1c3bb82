"""Why claims get no devices. Each text is for the user."""


class ClaimError(Exception):
    """A claim or a class is faulty, so the Pod's attempt ends on every node."""


class Blocked(Exception):
    """The Pod can go to no node until something else has changed."""


class Refused(Exception):
    """One node cannot serve the claims, for a reason other than having too few devices."""


class OutOfTime(Exception):
    """The attempt has used up its time. What it has worked out so far is kept."""
