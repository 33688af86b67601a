//! What the user passes to a kernel.

use super::handle::{Buffer, RawBuffer};
use crate::number::Number;

/// One kernel argument: a `&Buffer`, a number, a `bool`, or an array for a type such as `float3`.
///
/// Tuples make these for you. A `Vec<Arg>` serves when the list is only known at run time.
#[derive(Clone, Debug)]
pub struct Arg<'a>(pub(crate) Given<'a>);

#[derive(Clone, Debug)]
pub(crate) enum Given<'a> {
    Buffer(&'a RawBuffer),
    Number(Number),
    Vector(Vec<Number>),
}

impl<'a, T> From<&'a Buffer<T>> for Arg<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self(Given::Buffer(&buffer.raw))
    }
}

macro_rules! numbers {
    ($variant:ident as $wide:ty: $($rust:ty),*) => {$(
        impl From<$rust> for Arg<'_> {
            fn from(number: $rust) -> Self {
                Self(Given::Number(Number::$variant(number as $wide)))
            }
        }

        impl<const N: usize> From<[$rust; N]> for Arg<'_> {
            fn from(numbers: [$rust; N]) -> Self {
                Self(Given::Vector(numbers.map(|n| Number::$variant(n as $wide)).into()))
            }
        }
    )*};
}
numbers!(Integer as i128: bool, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
numbers!(Real as f64: f32, f64);

/// A kernel's arguments: a tuple of up to 24, one `&Buffer` alone, or a `Vec<Arg>`.
pub trait Args<'a> {
    #[doc(hidden)]
    fn lend<R>(self, borrower: impl FnOnce(&[Arg<'a>]) -> R) -> R;
}

impl<'a> Args<'a> for Vec<Arg<'a>> {
    fn lend<R>(self, borrower: impl FnOnce(&[Arg<'a>]) -> R) -> R {
        borrower(&self)
    }
}

impl<'a, T> Args<'a> for &'a Buffer<T> {
    fn lend<R>(self, borrower: impl FnOnce(&[Arg<'a>]) -> R) -> R {
        borrower(&[self.into()])
    }
}

macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($item:ident)*) => {
        impl<'a, $($item: Into<Arg<'a>>),*> Args<'a> for ($($item,)*) {
            #[allow(non_snake_case)]
            fn lend<Out>(self, borrower: impl FnOnce(&[Arg<'a>]) -> Out) -> Out {
                let ($($item,)*) = self;
                borrower(&[$($item.into()),*])
            }
        }
    };
}
tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);
