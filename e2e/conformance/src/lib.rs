//! Checks any Cluster API infrastructure provider against the contract.
