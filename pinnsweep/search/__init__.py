"""The sweep file, its spaces and its stages."""
