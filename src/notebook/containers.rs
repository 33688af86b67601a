//! References, lists and the like show what they hold.

use std::collections::VecDeque;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use super::{NotebookDisplay, Output};
use crate::{Figure, Result};

macro_rules! displays {
    ($([$($generics:tt)*] $type:ty => |$value:pat_param| $outputs:expr,)*) => {$(
        impl<$($generics)*> NotebookDisplay for $type {
            fn notebook_outputs(&self) -> Result<Vec<Output<'_>>> {
                let $value = self;
                $outputs
            }
        }
    )*};
}

displays! {
    [T: NotebookDisplay + ?Sized] &T => |pointer| T::notebook_outputs(pointer),
    [T: NotebookDisplay + ?Sized] &mut T => |pointer| T::notebook_outputs(pointer),
    [T: NotebookDisplay + ?Sized] Box<T> => |pointer| T::notebook_outputs(pointer),
    [T: NotebookDisplay + ?Sized] Rc<T> => |pointer| T::notebook_outputs(pointer),
    [T: NotebookDisplay + ?Sized] Arc<T> => |pointer| T::notebook_outputs(pointer),
    [T: NotebookDisplay] [T] => |list| each(list),
    [T: NotebookDisplay, const N: usize] [T; N] => |list| each(list),
    [T: NotebookDisplay] Vec<T> => |list| each(list),
    [T: NotebookDisplay] VecDeque<T> => |list| each(list),
    [A: NotebookDisplay, B: NotebookDisplay] (A, B) => |(a, b)| each::<dyn NotebookDisplay>([a as _, b as _]),
    [A: NotebookDisplay, B: NotebookDisplay, C: NotebookDisplay] (A, B, C) =>
        |(a, b, c)| each::<dyn NotebookDisplay>([a as _, b as _, c as _]),
    // `Results::plots` gives each figure with the name for its file.
    [] (String, Figure) => |(_, figure)| figure.notebook_outputs(),
    [T: NotebookDisplay] Option<T> => |option| match option {
        Some(value) => value.notebook_outputs(),
        None => Ok(vec![Output::Text("None")]),
    },
    // A cell may end without its `?`.
    [T: NotebookDisplay, E: Display] Result<T, E> => |result| match result {
        Ok(value) => value.notebook_outputs(),
        Err(error) => Err(format!("{error:#}").into()),
    },
}

fn each<'a, T: NotebookDisplay + ?Sized + 'a>(
    values: impl IntoIterator<Item = &'a T>,
) -> Result<Vec<Output<'a>>> {
    let mut outputs = Vec::new();
    for value in values {
        outputs.extend(value.notebook_outputs()?);
    }
    if outputs.is_empty() {
        outputs.push(Output::Text("[]"));
    }
    Ok(outputs)
}
