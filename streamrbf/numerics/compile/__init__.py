"""How functions are compiled and cached. No other folder touches Numba's private names."""
