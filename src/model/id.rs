//! Ids that are positions in a list, each kind a type of its own.

/// Defines an id type for use as the key of a `TiVec`. An `Option` of it is no larger than the id.
macro_rules! id_type {
    ($(#[$doc:meta])* $visibility:vis $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(std::num::NonZeroU32);

        impl $name {
            /// The position in the list, from 0.
            #[inline(always)]
            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }

        impl From<usize> for $name {
            #[inline(always)]
            fn from(index: usize) -> Self {
                debug_assert!(index < u32::MAX as usize);
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }
        }

        impl From<$name> for usize {
            #[inline(always)]
            fn from(id: $name) -> usize {
                id.index()
            }
        }
    };
}

pub(crate) use id_type;
