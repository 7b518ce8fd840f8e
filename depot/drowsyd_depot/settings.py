"""Django settings, derived from `depot.toml` in the directory that DROWSYD_DEPOT_DIR names.

Importing this module writes nothing. If the directory has no depot, the defaults apply.
"""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.utils.csp import CSP

from drowsyd.report.page import TEMPLATE_DIRECTORY as REPORT_TEMPLATE_DIRECTORY
from drowsyd_depot.config import DEFAULT_DIRECTORY, DIRECTORY_VARIABLE, Config, load_config


def build_database_settings(config: Config) -> dict[str, Any]:
    if url := config.settings.database:
        return dict(dj_database_url.parse(url, conn_max_age=None, conn_health_checks=True))
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": config.sqlite_path,
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            "timeout": 30,
            "transaction_mode": "IMMEDIATE",
            # The broker discards a message when it is acknowledged, so commits must be durable.
            "init_command": "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA secure_delete = ON; PRAGMA cache_size = -32000",
        },
    }


def build_origin(url: str) -> str:
    """Return the Origin header that a browser sends from `url`: lowercase, with no default port."""
    parts = urlsplit(url.lower())
    default_port = 443 if parts.scheme == "https" else 80
    return f"{parts.scheme}://{parts.netloc.removesuffix(f':{default_port}')}"


DEPOT: Config = load_config(Path(os.environ.get(DIRECTORY_VARIABLE, DEFAULT_DIRECTORY)))
_web = DEPOT.settings.web
_public_url = urlsplit(_web.url)
_web_directory = Path(__file__).with_name("web")

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "axes",
    "drowsyd_depot",
]
DATABASES = {"default": build_database_settings(DEPOT)}

USE_I18N = False
TIME_ZONE = "UTC"  # for the DateTimeFields of Django and its libraries
# The default zone of pages, and the zone of rosters and hourly statistics.
# None selects the system's. See apps.py.
LOCAL_TIME_ZONE: str | None = DEPOT.settings.time_zone or os.environ.get("TZ")

# Requests and pages

ROOT_URLCONF = "drowsyd_depot.urls"
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "drowsyd_depot.web.middleware.disable_caching",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "drowsyd_depot.web.permissions.AccessMiddleware",
    "drowsyd_depot.web.time_zones.apply_user_time_zone",
    "axes.middleware.AxesMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.jinja2.Jinja2",
        "DIRS": [_web_directory / "templates", REPORT_TEMPLATE_DIRECTORY],
        "OPTIONS": {"environment": "drowsyd_depot.web.templating.create_environment"},
    }
]
FORCE_SCRIPT_NAME = _public_url.path.rstrip("/") or None
STATIC_URL = f"{FORCE_SCRIPT_NAME or ''}/static/"
STATIC_ROOT = _web_directory / "static"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

# Security

SECRET_KEY = DEPOT.secrets.sessions
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", _web.listen, _public_url.hostname or ""]
CSRF_TRUSTED_ORIGINS = [build_origin(_web.url)] if _web.url else []
CSRF_FAILURE_VIEW = "drowsyd_depot.web.errors.render_csrf_failure"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public_url.scheme == "https"
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

# Authentication

AUTH_USER_MODEL = "drowsyd_depot.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {
        "NAME": "django.contrib.auth.password_validation.MinimumLengthValidator",
        "OPTIONS": {"min_length": 10},
    },
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "board"

# These two values limit password guessing to two attempts a minute for each user.
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=5)
# Behind a proxy all clients have one IP address, so the lockout is by user name alone.
AXES_LOCKOUT_PARAMETERS = ["username"]
SILENCED_SYSTEM_CHECKS = ["axes.W006"]  # it asks for "ip_address" in that list
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_DISABLE_ACCESS_LOG = True  # it would keep IP addresses with no retention limit
AXES_LOCKOUT_TEMPLATE = "accounts/lockout.html"

# Logging

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"default": {"format": "%(levelname)s %(threadName)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "default"}},
    "loggers": {
        "drowsyd_depot": {"level": "INFO", "handlers": ["stderr"]},
        # These log a warning for each 404 response, queued request and failed login.
        "django": {"level": "ERROR", "handlers": ["stderr"]},
        "waitress": {"level": "ERROR", "handlers": ["stderr"]},
        "axes": {"level": "ERROR", "handlers": ["stderr"]},
    },
}
