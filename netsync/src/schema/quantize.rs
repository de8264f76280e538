//! Numbers as whole numbers of steps.

use std::f64::consts::TAU;

use bevy_math::{DVec2, DVec3, Quat, Vec2, Vec3, Vec3A, Vec4};

use crate::wire::codes::MAX_CODES;

/// The values that a quantized field can take.
#[derive(Clone, Copy)]
pub struct Steps {
    /// Dividing by this is exact where multiplying by a step such as 0.01 is not.
    steps_per_unit: f64,
    wraps: bool,
}

/// From here on every float is a whole number of steps, and codes count floats instead.
const DENSE: f64 = (1_u64 << 52) as f64;

impl Steps {
    pub(crate) fn new(precision: f64) -> Self {
        Self { steps_per_unit: 1.0 / precision, wraps: false }
    }

    /// For radians. A quarter turn is a whole number of steps.
    pub(crate) fn angle(precision: Option<f64>) -> Self {
        let steps = precision.map_or(65_536.0, |precision| (TAU / precision / 4.0).ceil() * 4.0);
        Self { steps_per_unit: steps / TAU, wraps: true }
    }

    #[inline]
    fn code(self, value: f64) -> Option<i64> {
        let steps = value * self.steps_per_unit;
        if steps.abs() < DENSE && !self.wraps {
            Some(nearest(steps))
        } else {
            self.unusual_code(value)
        }
    }

    fn unusual_code(self, value: f64) -> Option<i64> {
        if self.wraps {
            let code =
                nearest(wrap(Some(value).filter(|value| value.is_finite())?) * self.steps_per_unit);
            let half_turn = (code as f64 - 0.5) / self.steps_per_unit < -TAU / 2.0;
            return Some(if half_turn { code.saturating_neg() } else { code });
        }
        let steps = value * self.steps_per_unit;
        let beyond = steps.is_finite().then(|| steps.abs().to_bits() - DENSE.to_bits())?;
        Some((DENSE as i64 + beyond as i64) * steps.signum() as i64)
    }

    #[inline]
    fn value(self, code: i64) -> f64 {
        let steps = match code.unsigned_abs().checked_sub(DENSE as u64) {
            None => code as f64,
            Some(beyond) => f64::from_bits(DENSE.to_bits() + beyond).copysign(code as f64),
        };
        steps / self.steps_per_unit
    }

    /// The grid for a quaternion's parameters, which change by at least a quarter of the angle.
    fn for_rotation(self) -> Self {
        Self { steps_per_unit: self.steps_per_unit * 4.0, ..self }
    }
}

/// `round` is a library call on most targets.
#[inline]
fn nearest(steps: f64) -> i64 {
    (steps + 0.5_f64.copysign(steps)) as i64
}

/// The same angle, from -π to π.
pub(crate) fn wrap(radians: f64) -> f64 {
    radians - (radians / TAU).round() * TAU
}

/// The type of a field with `precision`.
#[diagnostic::on_unimplemented(
    message = "`precision` doesn't apply to `{Self}`",
    label = "needs a float, a vector of floats, a `Quat`, or an integer of up to 32 bits",
    note = "remove `precision`, or split the value into such fields"
)]
pub trait Quantize: Sized {
    /// How many numbers it turns into.
    const CODES: usize;
    /// `None` for NaN and infinity.
    fn to_codes(&self, grid: Steps, codes: &mut [i64]) -> Option<()>;
    /// The value that `codes` stand for.
    fn from_codes(codes: &[i64], grid: Steps) -> Self;
}

macro_rules! vectors {
    ($($ty:ty: [$float:ty; $len:literal],)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Quantize for $ty {
            const CODES: usize = $len;

            #[inline]
            fn to_codes(&self, grid: Steps, codes: &mut [i64]) -> Option<()> {
                for (code, part) in codes.iter_mut().zip(self.to_array()) {
                    *code = grid.code(part.into())?;
                }
                Some(())
            }

            #[inline]
            fn from_codes(codes: &[i64], grid: Steps) -> Self {
                Self::from_array(std::array::from_fn(|at| grid.value(codes[at]) as $float))
            }
        }
    )*};
}

vectors! {
    Vec2: [f32; 2], Vec3: [f32; 3], Vec3A: [f32; 3], Vec4: [f32; 4], DVec2: [f64; 2], DVec3: [f64; 3],
}

/// The type of a field with `angle`.
#[diagnostic::on_unimplemented(
    message = "`angle` doesn't apply to `{Self}`",
    label = "needs an `f32` or an `f64`, in radians",
    note = "a `Quat` needs no `angle`"
)]
pub trait Angle: Sized {
    /// Quantizes it on a circle.
    fn quantizer(precision: Option<f64>) -> Quantizer<Self>;
    /// Interpolates the short way round.
    fn turn(&self, to: &Self, t: f32) -> Self;
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Quantize for $float {
            const CODES: usize = 1;

            fn to_codes(&self, grid: Steps, codes: &mut [i64]) -> Option<()> {
                grid.code((*self).into()).map(|code| codes[0] = code)
            }

            fn from_codes(codes: &[i64], grid: Steps) -> Self {
                grid.value(codes[0]) as Self
            }
        }

        #[diagnostic::do_not_recommend]
        impl Angle for $float {
            fn quantizer(precision: Option<f64>) -> Quantizer<Self> {
                Quantizer::on(Steps::angle(precision))
            }

            fn turn(&self, to: &Self, t: f32) -> Self {
                let (from, to) = (f64::from(*self), f64::from(*to));
                wrap(from + wrap(to - from) * f64::from(t)) as Self
            }
        }
    )*};
}

floats!(f32, f64);

/// Those that an `f64` holds exactly.
macro_rules! integers {
    ($($integer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Quantize for $integer {
            const CODES: usize = 1;

            fn to_codes(&self, grid: Steps, codes: &mut [i64]) -> Option<()> {
                f64::from(*self).to_codes(grid, codes)
            }

            fn from_codes(codes: &[i64], grid: Steps) -> Self {
                nearest(grid.value(codes[0])).clamp(Self::MIN.into(), Self::MAX.into()) as Self
            }
        }
    )*};
}

integers!(u8, u16, u32, i8, i16, i32);

/// As modified Rodrigues parameters: three numbers, of which a turn about one axis changes one.
#[diagnostic::do_not_recommend]
impl Quantize for Quat {
    const CODES: usize = 3;

    #[inline]
    fn to_codes(&self, grid: Steps, codes: &mut [i64]) -> Option<()> {
        let scale = (self.length() + self.w.abs()).copysign(self.w);
        (Vec3A::from_vec4((*self).into()) / scale).to_codes(grid.for_rotation(), codes)
    }

    #[inline]
    fn from_codes(codes: &[i64], grid: Steps) -> Self {
        let step = grid.for_rotation().steps_per_unit.recip() as f32;
        let parameters = Vec3A::new(codes[0] as f32, codes[1] as f32, codes[2] as f32) * step;
        // No rotation has any past one, but a peer could send what overflows.
        let parameters = parameters.clamp(Vec3A::splat(-2.0), Vec3A::splat(2.0));
        let squared = parameters.length_squared();
        Self::from_vec4((2.0 * parameters).extend(1.0 - squared) / (1.0 + squared))
    }
}

/// How to quantize a `T`, with no bounds left on `T`.
pub struct Quantizer<T> {
    pub(crate) len: usize,
    grid: Steps,
    to_codes: fn(&T, Steps, &mut [i64]) -> Option<()>,
    from_codes: fn(&[i64], Steps) -> T,
}

impl<T> Clone for Quantizer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Quantizer<T> {}

impl<T> Quantizer<T> {
    fn on(grid: Steps) -> Self
    where
        T: Quantize,
    {
        Self { len: T::CODES, grid, to_codes: T::to_codes, from_codes: T::from_codes }
    }

    /// The codes, followed by zeros.
    #[inline]
    pub(crate) fn codes(&self, value: &T) -> Option<[i64; MAX_CODES]> {
        let mut codes = [0; MAX_CODES];
        self.write_codes(value, &mut codes[..self.len]).map(|()| codes)
    }

    #[inline]
    pub(crate) fn write_codes(&self, value: &T, codes: &mut [i64]) -> Option<()> {
        (self.to_codes)(value, self.grid, codes)
    }

    pub(crate) fn value(&self, codes: &[i64]) -> T {
        (self.from_codes)(codes, self.grid)
    }
}

/// `precision = step`.
pub fn quantizer<T: Quantize>(precision: f64) -> Quantizer<T> {
    Quantizer::on(Steps::new(precision))
}
