//! What the user passes to a kernel, or writes to a variable.

use std::fmt;

use branchstat_base::number::Number;

use super::handle::{Buffer, RawBuffer};

/// One kernel argument: a `&Buffer`, a number, a `bool`, a [`Struct`], or an array, slice or `Vec`
/// of those for a type such as `float3`.
///
/// Tuples make these for you. A `Vec<Arg>` serves when the list is only known at run time.
#[derive(Clone, Debug)]
pub struct Arg<'a>(#[doc(hidden)] pub ArgValue<'a>);

#[derive(Clone, Debug)]
pub enum ArgValue<'a> {
    Buffer(&'a RawBuffer),
    Null,
    Number(Number),
    List(Vec<Self>),
    Struct(Vec<(String, Self)>),
    Bytes(Vec<u8>),
}

impl Arg<'_> {
    /// A null pointer.
    pub const NULL: Self = Self(ArgValue::Null);

    /// A value as the device lays it out, for a type that a [`Struct`] cannot fill, such as a class
    /// with private fields. Only the length is checked.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self(ArgValue::Bytes(bytes.into()))
    }
}

/// The compiler says where each field of a struct goes, and what type it has.
#[derive(Clone, Debug, Default)]
pub struct Struct<'a>(Vec<(String, ArgValue<'a>)>);

impl<'a> Struct<'a> {
    /// A struct with no fields yet. All must be given before it is used.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a field its value, which may be anything that an argument may.
    pub fn field(mut self, name: &str, value: impl Into<Arg<'a>>) -> Self {
        self.0.push((name.to_owned(), value.into().0));
        self
    }
}

impl<'a> ArgValue<'a> {
    /// The values within this one, with lists flattened.
    pub(crate) fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::List(items) => items.iter().flat_map(Self::leaves).collect(),
            leaf => vec![leaf],
        }
    }

    /// The same value with some of its buffers swapped for others.
    pub fn with_buffers(&self, swap: &impl Fn(&RawBuffer) -> Option<&'a RawBuffer>) -> Self {
        match self {
            Self::Buffer(buffer) => Self::Buffer(swap(buffer).unwrap_or(buffer)),
            Self::List(items) => Self::List(items.iter().map(|i| i.with_buffers(swap)).collect()),
            Self::Struct(fields) => {
                let swapped =
                    |(name, value): &(String, Self)| (name.clone(), value.with_buffers(swap));
                Self::Struct(fields.iter().map(swapped).collect())
            }
            other => other.clone(),
        }
    }
}

impl fmt::Display for ArgValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer(_) => write!(f, "a buffer"),
            Self::Null => write!(f, "a null pointer"),
            Self::Number(_) => write!(f, "a number"),
            Self::List(items) => write!(f, "a list of {}", items.len()),
            Self::Struct(_) => write!(f, "a struct"),
            Self::Bytes(bytes) => write!(f, "{} bytes", bytes.len()),
        }
    }
}

impl<'a, T> From<&'a Buffer<T>> for Arg<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self(ArgValue::Buffer(&buffer.raw))
    }
}

impl<'a> From<Struct<'a>> for Arg<'a> {
    fn from(fields: Struct<'a>) -> Self {
        Self(ArgValue::Struct(fields.0))
    }
}

impl<'a> From<&Struct<'a>> for Arg<'a> {
    fn from(fields: &Struct<'a>) -> Self {
        fields.clone().into()
    }
}

impl<'a, T: Into<Self>> From<Vec<T>> for Arg<'a> {
    fn from(items: Vec<T>) -> Self {
        let items = items.into_iter().map(|item| item.into().0);
        Self(ArgValue::List(items.collect()))
    }
}

impl<'a, T: Into<Self>, const N: usize> From<[T; N]> for Arg<'a> {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}

impl<'a, T: Into<Self> + Clone> From<&[T]> for Arg<'a> {
    fn from(items: &[T]) -> Self {
        items.to_vec().into()
    }
}

macro_rules! numbers {
    ($variant:ident as $wide:ty: $($rust:ty),*) => {$(
        impl From<$rust> for Arg<'_> {
            fn from(number: $rust) -> Self {
                Self(ArgValue::Number(Number::$variant(number as $wide)))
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
