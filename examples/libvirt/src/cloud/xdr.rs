//! XDR (RFC 4506), for the few types that our calls have.

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

pub trait Xdr: Sized {
    fn put(&self, out: &mut Vec<u8>);

    /// `None` if the bytes end too soon.
    fn take(from: &mut Bytes) -> Option<Self>;
}

impl Xdr for u32 {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u32(*self);
    }

    fn take(from: &mut Bytes) -> Option<Self> {
        from.try_get_u32().ok()
    }
}

impl Xdr for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u64(*self);
    }

    fn take(from: &mut Bytes) -> Option<Self> {
        from.try_get_u64().ok()
    }
}

impl Xdr for Uuid {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u128(self.as_u128());
    }

    fn take(from: &mut Bytes) -> Option<Self> {
        from.try_get_u128().ok().map(Self::from_u128)
    }
}

impl Xdr for String {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u32(self.len() as u32);
        out.put_slice(self.as_bytes());
        out.put_bytes(0, self.len().next_multiple_of(4) - self.len());
    }

    fn take(from: &mut Bytes) -> Option<Self> {
        let length = u32::take(from)? as usize;
        let padded = length
            .checked_next_multiple_of(4)
            .filter(|it| *it <= from.len())?;
        Some(String::from_utf8_lossy(&from.split_to(padded)[..length]).into_owned())
    }
}

/// An optional value is written as a list of none or one.
impl<T: Xdr> Xdr for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u32(self.len() as u32);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(from: &mut Bytes) -> Option<Self> {
        (0..u32::take(from)?).map(|_| T::take(from)).collect()
    }
}

/// A struct is its fields in order, so a tuple stands for one.
macro_rules! structs {
    ($(($($field:tt $type:ident),*))*) => {$(
        impl<$($type: Xdr),*> Xdr for ($($type,)*) {
            fn put(&self, _out: &mut Vec<u8>) {
                $(self.$field.put(_out);)*
            }

            fn take(_from: &mut Bytes) -> Option<Self> {
                Some(($($type::take(_from)?,)*))
            }
        }
    )*};
}

structs!(() (0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D));
