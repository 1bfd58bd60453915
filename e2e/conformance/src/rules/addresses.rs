//! The rules on static addresses. They apply only if the sample machine names a pool of an IPAM provider.

use super::Source::Ipam;

rules! { Run:
    ADDRESS_CLAIMED_FIRST "address-claimed-first" Should Ipam("Infrastructure Provider"),
    "A machine that names an IPAM pool makes an IPAddressClaim, is not provisioned while that has no address, and reports the address that it gets."
    "Create the claim, wait for its `status.addressRef`, and give the instance the address in that IPAddress.";

    ADDRESS_SURVIVES_MOVE "address-survives-move" Should Ipam("Infrastructure Provider"),
    "A move takes a machine's IPAddressClaims along, and they keep their addresses."
    "Give each claim an owner reference to the InfraMachine, and the Cluster's name. Find it by its name, never by a UID.";

    ADDRESS_RELEASED "address-released" Should Ipam("Infrastructure Provider"),
    "A deleted machine's IPAddressClaims go."
    "Delete them once the instance is gone, and remove any finalizer that you put on them.";
}
