"""Each donor's latent mean, variance and dispersion."""
