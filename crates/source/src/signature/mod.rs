//! The types of parameters and variables, as the compiler describes them through
//! `branchstat/signature.h`.

mod access;
mod scalar;

pub use access::Access;
pub use scalar::{Element, Scalar};

use std::fmt::{self, Write};

use branchstat_base::error::listed;
use serde::{Deserialize, Serialize};

/// The size and the parts of one C++ type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub size: usize,
    alignment: usize,
    pub form: TypeKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TypeKind {
    /// One number, or several of one type, as in `float3` or `int[4][4]`.
    Numbers(Scalar),
    Pointer(Target),
    Array(Box<Layout>),
    /// A struct's public fields, by offset.
    Struct(Vec<Field>),
    Opaque,
}

/// What a pointer points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    /// The element type, or none for a struct or `void`.
    pub scalar: Option<Scalar>,
    pub size: usize,
    pub is_const: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: usize,
    pub layout: Layout,
}

/// C++ that lets structs be described, given every name that a field may have. It goes after the
/// user's source, and before any description.
pub fn field_list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let (mut fields, mut calls) = (String::new(), String::new());
    for (number, name) in names.enumerate() {
        _ = writeln!(
            fields,
            "#ifndef {name}\nBRANCHSTAT_FIELD({number}, {name})\n#endif"
        );
        _ = writeln!(
            calls,
            "Field<Record, {number}>::describe(branchstat_writer);"
        );
    }
    format!(
        "namespace branchstat::signature {{\n{fields}template <class Record>\n\
         constexpr void describe_fields(Writer& branchstat_writer) {{\n{calls}}}\n}}\n"
    )
}

/// The C++ type of the description of a variable, which [`VariableType::decode`] reads.
pub fn description_of(variable: &str) -> String {
    // A description shows `const` only for a pointer's target, so the address is described too.
    format!("::branchstat::signature::Description<decltype({variable}), decltype(&{variable})>")
}

/// The type of a `__constant__` or `__device__` variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VariableType {
    pub layout: Layout,
    pub is_const: bool,
}

impl VariableType {
    pub fn decode(words: &[u64]) -> Option<Self> {
        let [layout, address] = Layout::decode_all(words).try_into().ok()?;
        let is_const = matches!(address.form, TypeKind::Pointer(target) if target.is_const);
        Some(Self { layout, is_const })
    }
}

impl Layout {
    /// The types in the words of a `Description`, without its leading count.
    pub fn decode_all(words: &[u64]) -> Vec<Self> {
        let mut words = words.iter().copied();
        std::iter::from_fn(|| Self::decode(&mut words)).collect()
    }

    fn decode(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        use Scalar::*;
        let word = words.next()?;
        let [class, scalar_size, flags, alignment, ..] = word.to_le_bytes();
        let (mut size, mut alignment) = ((word >> 32) as usize, usize::from(alignment));
        let family: &[Scalar] = match class {
            1 => &[I8, I16, I32, I64],
            2 => &[U8, U16, U32, U64],
            3 => &[F32, F64],
            4 => &[Bool],
            _ => &[],
        };
        let mut family = family.iter().copied();
        let scalar = family.find(|scalar| scalar.bytes() == usize::from(scalar_size));
        let form = match class {
            _ if flags & 1 != 0 => TypeKind::Pointer(Target {
                scalar,
                size: std::mem::replace(&mut size, 8),
                is_const: flags & 2 != 0,
            }),
            5 => {
                let element = Self::decode(words)?;
                alignment = element.alignment;
                match element.form {
                    TypeKind::Numbers(scalar) => TypeKind::Numbers(scalar),
                    _ => TypeKind::Array(Box::new(element)),
                }
            }
            6 => {
                let mut fields: Vec<_> = std::iter::from_fn(|| Field::decode(words)).collect();
                fields.sort_by_key(|field| field.offset);
                TypeKind::Struct(fields)
            }
            _ => scalar.map_or(TypeKind::Opaque, TypeKind::Numbers),
        };
        Some(Self {
            size,
            alignment,
            form,
        })
    }

    /// How many 8-byte words an argument of this type takes in a launch.
    pub fn words(&self) -> usize {
        self.size.div_ceil(8)
    }

    /// The offset and the target of each pointer in this type.
    pub fn pointers(&self) -> Vec<(usize, Target)> {
        let shifted = |(layout, by): (&Self, usize)| {
            let pointers = layout.pointers().into_iter();
            pointers.map(move |(offset, target)| (offset + by, target))
        };
        match &self.form {
            TypeKind::Pointer(target) => vec![(0, *target)],
            TypeKind::Array(element) if !element.pointers().is_empty() => {
                let offsets = (0..self.size).step_by(element.size);
                offsets.flat_map(|by| shifted((element, by))).collect()
            }
            TypeKind::Struct(fields) => {
                let fields = fields.iter().map(|field| (&field.layout, field.offset));
                fields.flat_map(shifted).collect()
            }
            TypeKind::Array(_) | TypeKind::Numbers(_) | TypeKind::Opaque => Vec::new(),
        }
    }

    /// Whether these fields, with the padding that they need, make up the whole struct.
    pub fn is_covered_by(&self, fields: &[Field]) -> bool {
        let mut end = 0_usize;
        for Field { offset, layout, .. } in fields {
            // A field may ask for more alignment than its type does.
            let aligned = end.next_multiple_of(layout.alignment.max(1));
            let is_over_aligned = fields.iter().all(|f| f.layout.alignment < self.alignment)
                && *offset == end.next_multiple_of(self.alignment);
            if *offset > aligned && !is_over_aligned {
                return false;
            }
            end = end.max(offset + layout.size);
        }
        end.next_multiple_of(self.alignment.max(1)).max(1) >= self.size
    }

    /// The offset and layout of the part that a path such as `.walls[2].height` leads to.
    pub fn part(&self, path: &str) -> Result<(usize, &Self), String> {
        let (mut offset, mut layout) = (0, self);
        for step in path.split(['.', '[']).skip(1).map(str::trim) {
            let index = step.strip_suffix(']').map(str::parse::<usize>);
            let (within, part) = match (&layout.form, index) {
                (TypeKind::Struct(fields), None) => {
                    Field::named(fields, step).map(|field| (field.offset, &field.layout))?
                }
                (TypeKind::Array(element), Some(Ok(index)))
                    if index < layout.size / element.size =>
                {
                    (index * element.size, &**element)
                }
                (_, None) => return Err(format!("{layout} has no field `{step}`")),
                (TypeKind::Numbers(_), _) => return Err(format!("{layout} is taken whole")),
                _ => return Err(format!("{layout} has no element [{step}")),
            };
            (offset, layout) = (offset + within, part);
        }
        Ok((offset, layout))
    }

    /// The one type of number that this type consists of, if it has no padding.
    pub fn scalar(&self) -> Option<Scalar> {
        match &self.form {
            TypeKind::Numbers(scalar) => Some(*scalar),
            TypeKind::Array(element) => element.scalar(),
            TypeKind::Struct(fields) => {
                let first = fields.first()?.layout.scalar()?;
                let is_uniform = fields.iter().all(|f| f.layout.scalar() == Some(first));
                let bytes: usize = fields.iter().map(|field| field.layout.size).sum();
                (is_uniform && bytes == self.size).then_some(first)
            }
            TypeKind::Pointer(_) | TypeKind::Opaque => None,
        }
    }
}

impl Field {
    fn decode(words: &mut impl Iterator<Item = u64>) -> Option<Self> {
        let length = words.next().filter(|&length| length > 0)?;
        let name = words.by_ref().take(length as usize);
        let name: Vec<_> = name.map(|byte| byte as u8).collect();
        Some(Self {
            name: String::from_utf8_lossy(&name).into_owned(),
            offset: words.next()? as usize,
            layout: Layout::decode(words)?,
        })
    }

    pub fn named<'a>(fields: &'a [Self], name: &str) -> Result<&'a Self, String> {
        let found = fields.iter().find(|field| field.name == name);
        found.ok_or_else(|| {
            let known = listed(fields.iter().map(|field| &field.name));
            format!("there is no field `{name}`. The fields: {known}")
        })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let ends_after = |a: &Self, b: &Self| a.offset + a.layout.size > b.offset;
        ends_after(self, other) && ends_after(other, self)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.form {
            TypeKind::Pointer(target) => match target.scalar {
                Some(scalar) => write!(f, "a buffer of {scalar}"),
                None => write!(f, "a buffer"),
            },
            TypeKind::Numbers(scalar) => match self.size / scalar.bytes() {
                1 => write!(f, "one {scalar}"),
                len => write!(f, "an array of {len} {scalar}"),
            },
            TypeKind::Array(element) => write!(f, "a list of {}", self.size / element.size),
            TypeKind::Struct(fields) => {
                let names = listed(fields.iter().map(|field| &field.name));
                write!(f, "a struct (fields: {names})")
            }
            TypeKind::Opaque => write!(f, "{} bytes", self.size),
        }
    }
}
