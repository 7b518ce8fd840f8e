"""The web pages. Each subpackage has the URLs, views and forms of one topic."""
