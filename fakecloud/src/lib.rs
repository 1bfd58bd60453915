//! A simulated cloud with the habits and faults of real ones.
