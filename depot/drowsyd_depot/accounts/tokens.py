"""Creates and verifies API tokens."""

import hashlib
import secrets
import time

from drowsyd_depot.models import ApiToken

_PREFIX = "drowsyd_"  # lets secret scanners recognize a token


def _compute_digest(secret: str) -> str:
    """A fast hash is sufficient, because a token has 256 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()


def reset_token(token: ApiToken) -> str:
    """Save `token` with a new secret, and return that. The previous secret becomes invalid."""
    secret = _PREFIX + secrets.token_urlsafe(32)
    token.digest, token.created_time = _compute_digest(secret), time.time()
    token.save()
    return secret


def find_token(secret: str) -> ApiToken | None:
    return ApiToken.objects.filter(digest=_compute_digest(secret)).first()
