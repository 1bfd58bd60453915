//! What the cloud accepts, and what the client reads. A larger request gets a typed 4xx, and a larger reply is an
//! [`Error::Transport`](crate::Error::Transport).

/// Bytes in a request's body.
pub const BODY_BYTES: usize = 1024 * 1024;
/// Bytes of user data, before base64.
pub const USER_DATA_BYTES: usize = 256 * 1024;
/// Tags on one resource.
pub const TAGS: usize = 50;
/// Characters in a tag's key.
pub const TAG_KEY_CHARS: usize = 128;
/// Characters in a tag's value.
pub const TAG_VALUE_CHARS: usize = 2048;
/// Characters in a resource's name.
pub const NAME_CHARS: usize = 253;
/// Bytes in an idempotency key.
pub const IDEMPOTENCY_KEY_BYTES: usize = 512;
/// Bytes in a token.
pub const TOKEN_BYTES: usize = 4096;
/// Items in one page of a list.
pub const PAGE_ITEMS: usize = 500;
/// The smallest and largest disk, in GiB.
pub const DISK_GIB: std::ops::RangeInclusive<u32> = 8..=4096;
/// The largest desired size of a group.
pub const GROUP_SIZE: u32 = 10_000;
/// Versions of its template that one group keeps.
pub const TEMPLATE_VERSIONS: usize = 10_000;
/// Characters in a launch template's description.
pub const DESCRIPTION_CHARS: usize = 2048;
/// Faults that one account may have set.
pub const FAULTS: usize = 100;
/// The longest delay that a fault may have, in milliseconds.
pub const FAULT_MS: u64 = 60 * 60 * 1000;

/// Bytes that the client reads of one reply. The cloud ends a page early rather than pass this.
pub const REPLY_BYTES: usize = 16 * 1024 * 1024;
/// Pages that the client follows for one list, or for the journal.
pub const LIST_PAGES: usize = 10_000;
/// Bytes that the client reads of all those pages together.
pub const LIST_BYTES: usize = 256 * 1024 * 1024;
/// The longest `Retry-After` that the client reports, in seconds. A longer one is reported as this.
pub const RETRY_AFTER_SECONDS: u64 = 60 * 60;
