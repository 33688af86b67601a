//! Checks a value against the type that the source declares, and lays it out as the device has it.

use branchstat_base::error::listed;
use branchstat_base::number::Number;
use branchstat_source::signature::{Field, Layout, Scalar, Target, TypeKind};

use crate::api::argument::{Arg, ArgValue};
use crate::api::handle::RawBuffer;

/// Says what is wrong with a value.
type Checked<T = ()> = Result<T, String>;

/// Values on their way to the device.
pub(crate) struct Binding<'a> {
    /// Zeros stand where the addresses will.
    pub words: Vec<u64>,
    pub pointers: Vec<Pointer<'a>>,
    /// The run's seed is the only number that may be truncated, to its low 32 bits.
    seed: Option<u64>,
}

pub(crate) struct Pointer<'a> {
    pub word: usize,
    pub buffer: &'a RawBuffer,
    pub may_write: bool,
}

impl<'a> Binding<'a> {
    /// A kernel's arguments, each padded to whole words.
    pub fn of_arguments(
        parameters: &[Layout],
        arguments: &[Arg<'a>],
        seed: Option<u64>,
    ) -> Checked<Self> {
        if arguments.len() != parameters.len() {
            let (wanted, given) = (parameters.len(), arguments.len());
            return Err(format!("it takes {wanted} arguments, not {given}"));
        }
        let mut binding = Self::new(parameters.iter().map(Layout::words).sum(), seed);
        let mut at = 0;
        for (index, (parameter, Arg(given))) in parameters.iter().zip(arguments).enumerate() {
            let written = binding.lay_out(parameter, given, at);
            written.map_err(|cause| format!("argument {}: {cause}", index + 1))?;
            at += 8 * parameter.words();
        }
        Ok(binding)
    }

    /// A variable's value, and its length in bytes. An array may be given only its first elements.
    pub fn of_variable(
        layout: &Layout,
        given: &ArgValue<'a>,
        seed: Option<u64>,
    ) -> Checked<(Self, usize)> {
        let mut filled = layout.clone();
        filled.size = layout.size.min(match (&layout.form, given) {
            (TypeKind::Numbers(scalar), ArgValue::List(_)) => given.leaves().len() * scalar.bytes(),
            (TypeKind::Array(element), ArgValue::List(items)) => items.len() * element.size,
            _ => layout.size,
        });
        let mut binding = Self::new(filled.words(), seed);
        binding.lay_out(&filled, given, 0)?;
        Ok((binding, filled.size))
    }

    fn new(words: usize, seed: Option<u64>) -> Self {
        Self {
            words: vec![0; words],
            pointers: Vec::new(),
            seed,
        }
    }

    fn lay_out(&mut self, layout: &Layout, given: &ArgValue<'a>, at: usize) -> Checked {
        let mismatch = || format!("expected {layout}, got {given}");
        match (&layout.form, given) {
            (TypeKind::Pointer(_), ArgValue::Null) => {}
            (TypeKind::Pointer(target), ArgValue::Buffer(buffer)) => {
                self.point(*target, buffer, at)?
            }
            (&TypeKind::Numbers(scalar), &ArgValue::Number(number))
                if layout.size == scalar.bytes() =>
            {
                self.write_number(scalar, number, at)?;
            }
            (&TypeKind::Numbers(scalar), ArgValue::List(_)) => {
                let leaves = given.leaves();
                if leaves.len() * scalar.bytes() != layout.size {
                    return Err(format!("expected {layout}, got {} numbers", leaves.len()));
                }
                for (index, leaf) in leaves.into_iter().enumerate() {
                    let &ArgValue::Number(number) = leaf else {
                        return Err(format!("expected {layout}, got a list with {leaf}"));
                    };
                    self.write_number(scalar, number, at + index * scalar.bytes())?;
                }
            }
            (TypeKind::Array(element), ArgValue::List(items))
                if items.len() * element.size == layout.size =>
            {
                for (index, item) in items.iter().enumerate() {
                    let written = self.lay_out(element, item, at + index * element.size);
                    written.map_err(|cause| format!("element {index}: {cause}"))?;
                }
            }
            (TypeKind::Struct(fields), ArgValue::Struct(values)) => {
                check_fields(layout, fields, values)?;
                for (name, value) in values {
                    let field = Field::named(fields, name)?;
                    let written = self.lay_out(&field.layout, value, at + field.offset);
                    written.map_err(|cause| format!("field `{name}`: {cause}"))?;
                }
            }
            (TypeKind::Pointer(_), _) => return Err(mismatch()),
            (_, ArgValue::Bytes(bytes)) if bytes.len() == layout.size => self.write(bytes, at),
            (_, ArgValue::Bytes(_)) => {
                return Err(format!("expected {} bytes, got {given}", layout.size));
            }
            _ => return Err(mismatch()),
        }
        Ok(())
    }

    fn write_number(&mut self, scalar: Scalar, number: Number, at: usize) -> Checked {
        let seed = self.seed.filter(|&s| number == Number::Integer(s.into()));
        let bits = match (scalar, seed) {
            (Scalar::I32 | Scalar::U32 | Scalar::I64, Some(seed)) => Some(seed),
            _ => scalar.encode(number),
        };
        let bits = bits.ok_or_else(|| format!("{number} does not fit in {scalar}"))?;
        self.write(&bits.to_le_bytes()[..scalar.bytes()], at);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8], at: usize) {
        bytemuck::cast_slice_mut(&mut self.words)[at..][..bytes.len()].copy_from_slice(bytes);
    }

    fn point(&mut self, target: Target, buffer: &'a RawBuffer, at: usize) -> Checked {
        let (len, element, size) = (buffer.len, buffer.element, target.size);
        if let Some(scalar) = target.scalar.filter(|scalar| !scalar.is_stored_as(element)) {
            return Err(format!(
                "expected a buffer of {scalar}, got a buffer of {element}"
            ));
        }
        if !buffer.bytes().is_multiple_of(size) {
            return Err(format!(
                "{len} {element} are not a whole number of {size}-byte elements"
            ));
        }
        if !at.is_multiple_of(8) {
            return Err("a pointer in a packed struct must be aligned to 8 bytes".to_owned());
        }
        self.pointers.push(Pointer {
            word: at / 8,
            buffer,
            may_write: !target.is_const,
        });
        Ok(())
    }
}

/// Each field must be given once. Of those that share memory in a union, one must.
fn check_fields(layout: &Layout, fields: &[Field], values: &[(String, ArgValue)]) -> Checked {
    if !layout.is_covered_by(fields) {
        return Err(format!(
            "this struct has private fields, bit fields, or fields that a macro or a library \
             declares; give its {} bytes with `Arg::bytes`",
            layout.size
        ));
    }
    let mut given: Vec<&Field> = Vec::new();
    for (name, _) in values {
        let field = Field::named(fields, name)?;
        match given.iter().find(|earlier| earlier.overlaps(field)) {
            Some(earlier) if earlier.name == *name => {
                return Err(format!("the field `{name}` is given twice"));
            }
            Some(Field { name: earlier, .. }) => {
                return Err(format!("`{earlier}` and `{name}` share memory; give one"));
            }
            None => given.push(field),
        }
    }
    let missing = fields.iter();
    let missing = missing.filter(|field| !given.iter().any(|other| other.overlaps(field)));
    match missing.map(|field| &field.name).collect::<Vec<_>>() {
        missing if missing.is_empty() => Ok(()),
        missing => Err(format!("no value is given for {}", listed(missing))),
    }
}
