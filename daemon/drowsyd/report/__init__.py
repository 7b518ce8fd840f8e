"""The HTML report over many event stores. The depot shares its statistics and templates."""
