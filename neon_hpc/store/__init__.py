"""The Zarr store: the only state of a campaign. It knows neither physics nor Ray."""
