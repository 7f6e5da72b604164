"""Drawing from plain arrays. Results' `.plot()` methods call it; matplotlib loads on use."""
