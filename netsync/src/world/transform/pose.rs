//! What is sent of a `Transform`, and the values between two of those.

use std::ops::Range;

use bevy_ecs::prelude::*;
use bevy_math::{BVec3, Quat, Vec3};
use bevy_transform::components::Transform;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    basis::{self, Basis},
    space::{compose, relative},
};
use crate::{
    base::interpolate::Interpolate,
    schema::quantize::{Quantize, Steps},
};

/// The steps to which a `Transform` is quantized.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Precision {
    /// The step of the translation, in world units.
    pub(crate) translation: f32,
    /// The step of the rotation, in radians.
    pub(crate) rotation: f32,
}

impl Precision {
    pub(super) const DEFAULT: Self = Self { translation: 0.01, rotation: 0.005 };
}

/// A `Transform` as it is sent. It carries its own precision, because that is set for each entity.
/// Numbers that don't change cost nothing on the wire.
///
/// The name of this type is part of the handshake.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Pose {
    pub(crate) transform: Transform,
    /// What `transform` counts from.
    pub(crate) basis: Basis,
    pub(crate) precision: Precision,
}

impl Pose {
    const TRANSLATION_CODES: Range<usize> = 0..3;
    const ROTATION_CODES: Range<usize> = 3..6;
    /// The scale's three axes and the two steps are sent exactly. The code of each is the difference
    /// between its bits and those of its usual value, and so is usually zero.
    const EXACT_CODES: Range<usize> = 6..11;
    const USUAL_EXACT_VALUES: [f32; 5] =
        [1.0, 1.0, 1.0, Precision::DEFAULT.translation, Precision::DEFAULT.rotation];
    const BASIS_CODE: usize = 11;

    /// A pose is moved this many steps of its precision from another without being somewhere else.
    /// That leaves room for a `GlobalTransform` that is a frame old.
    const SAME_PLACE_STEPS: f32 = 25.0;

    /// How far another pose may be from this one and still count as the same place.
    pub(crate) fn leeway(&self) -> f32 {
        Self::SAME_PLACE_STEPS * self.precision.translation
    }

    /// The same place in another basis of the entity, as the two bases stand now.
    pub(crate) fn in_basis(&self, world: &World, entity: Entity, basis: Basis) -> Option<Self> {
        if basis == self.basis {
            return Some(*self);
        }
        let place = |basis| Some(basis::mount(world, entity, basis)?.place(world));
        let transform = relative(place(basis)?, compose(place(self.basis)?, self.transform));
        transform.is_finite().then_some(Self { transform, basis, ..*self })
    }

    /// This pose as it would be sent with the precision of `other`.
    pub(crate) fn rounded_like(&self, other: &Self) -> Option<Self> {
        let unused = Steps::new(1.0);
        let mut codes = [0; Self::CODES];
        Self { precision: other.precision, ..*self }.to_codes(unused, &mut codes)?;
        Some(Self::from_codes(&codes, unused))
    }

    /// Undoes the loan of `shown` in place of `accepted`, except in the parts that the game has written
    /// since.
    pub(crate) fn without_loan(&self, shown: &Self, accepted: &Self) -> Self {
        if self.basis != shown.basis {
            return *self;
        }
        let [x, z, y, turned, scaled] = self.differences(shown);
        if self.basis != accepted.basis {
            return if x || z || y || turned || scaled { *self } else { *accepted };
        }
        let (written, before) = (self.transform, accepted.transform);
        let transform = Transform {
            translation: Vec3::select(BVec3::new(x, y, z), written.translation, before.translation),
            rotation: if turned { written.rotation } else { before.rotation },
            scale: if scaled { written.scale } else { before.scale },
        };
        Self { transform, ..*self }
    }

    /// The rank of the first part that differs. The parts that show motion best come first: the
    /// horizontal axes, the height, the rotation and then the scale.
    pub(crate) fn first_difference(&self, other: &Self) -> Option<usize> {
        self.differences(other).iter().position(|&differs| differs)
    }

    /// Whether each part differs, by rank.
    fn differences(&self, other: &Self) -> [bool; 5] {
        /// Less than this share of the precision is taken for the rounding of floats.
        const NOISE: f32 = 0.02;
        let (ours, theirs) = (self.transform, other.transform);
        let moved = (ours.translation - theirs.translation).abs() / self.precision.translation;
        [
            moved.x > NOISE,
            moved.z > NOISE,
            moved.y > NOISE,
            !ours.rotation.abs_diff_eq(theirs.rotation, NOISE * self.precision.rotation),
            !ours
                .scale
                .abs_diff_eq(theirs.scale, 8.0 * f32::EPSILON * ours.scale.abs().max_element()),
        ]
    }
}

/// The step that a float's decimal form stands for, so that multiples of 0.01 come back exactly.
pub(super) fn decimal_steps(step: f32) -> Steps {
    Steps::new(1.0 / f64::from(step.recip()))
}

impl Quantize for Pose {
    const CODES: usize = Self::BASIS_CODE + 1;
    // The steps and the basis are mostly alike in a block, and then take nothing.
    const BYTES: usize = 19;

    fn to_codes(&self, _: Steps, codes: &mut [i64]) -> Option<()> {
        let Transform { translation, rotation, scale } = self.transform;
        let precision = self.precision;
        translation
            .to_codes(decimal_steps(precision.translation), &mut codes[Self::TRANSLATION_CODES])?;
        rotation.to_codes(decimal_steps(precision.rotation), &mut codes[Self::ROTATION_CODES])?;
        let exact = [scale.x, scale.y, scale.z, precision.translation, precision.rotation];
        for (index, code) in codes[Self::EXACT_CODES].iter_mut().enumerate() {
            let usual = Self::USUAL_EXACT_VALUES[index];
            *code = i64::from(exact[index].to_bits()) - i64::from(usual.to_bits());
        }
        codes[Self::BASIS_CODE] = self.basis.to_code();
        scale.is_finite().then_some(())
    }

    fn from_codes(codes: &[i64], _: Steps) -> Self {
        let exact_codes = &codes[Self::EXACT_CODES];
        let [scale_x, scale_y, scale_z, translation, rotation] = std::array::from_fn(|index| {
            let usual = Self::USUAL_EXACT_VALUES[index];
            f32::from_bits(usual.to_bits().wrapping_add(exact_codes[index] as u32))
        });
        let precision = Precision { translation, rotation };
        let translation_steps = decimal_steps(precision.translation);
        let rotation_steps = decimal_steps(precision.rotation);
        let transform = Transform {
            translation: Vec3::from_codes(&codes[Self::TRANSLATION_CODES], translation_steps),
            rotation: Quat::from_codes(&codes[Self::ROTATION_CODES], rotation_steps),
            scale: Vec3::new(scale_x, scale_y, scale_z),
        };
        Self { transform, basis: Basis::from_code(codes[Self::BASIS_CODE]), precision }
    }

    fn is_near(&self, other: &Self, _: Steps) -> bool {
        let (ours, theirs) = (self.transform, other.transform);
        self.basis == other.basis
            && ours
                .translation
                .is_near(&theirs.translation, decimal_steps(self.precision.translation))
            && ours.rotation.is_near(&theirs.rotation, decimal_steps(self.precision.rotation))
            && ours
                .scale
                .abs_diff_eq(theirs.scale, f32::EPSILON * 8.0 * ours.scale.abs().max_element())
    }
}

/// The unrounded form, with the floats first so that each is a word of a confirmation.
type ExactPose = ([f32; 3], [f32; 4], [f32; 3], [f32; 2], Basis);

impl Serialize for Pose {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Transform { translation, rotation, scale } = self.transform;
        let steps = [self.precision.translation, self.precision.rotation];
        let exact: ExactPose =
            (translation.into(), rotation.into(), scale.into(), steps, self.basis);
        exact.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Pose {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (translation, rotation, scale, steps, basis) = ExactPose::deserialize(deserializer)?;
        let transform = Transform {
            translation: translation.into(),
            rotation: Quat::from_array(rotation),
            scale: scale.into(),
        };
        // A `Quat` that is no rotation can make Bevy's arithmetic panic.
        let transform = if transform.rotation.is_normalized() {
            transform
        } else {
            transform.with_rotation(transform.rotation.interpolate(&Quat::IDENTITY, 0.0))
        };
        Ok(Self {
            transform,
            basis,
            precision: Precision { translation: steps[0], rotation: steps[1] },
        })
    }
}

impl Interpolate for Pose {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        // Only who knows where both bases are can go from one to the other.
        if self.basis != to.basis {
            return if t < 1.0 { *self } else { *to };
        }
        let (from, target) = (self.transform, to.transform);
        let nearer = if t < 0.5 { from } else { target };
        // A sprite turns round by half a turn or by the sign of its scale, and is never in between.
        let rotation = if is_half_a_turn(from.rotation, target.rotation) {
            nearer.rotation
        } else {
            from.rotation.interpolate(&target.rotation, t)
        };
        let size = from.scale.abs().interpolate(&target.scale.abs(), t).max(Vec3::ZERO);
        let transform = Transform {
            translation: from.translation.interpolate(&target.translation, t),
            rotation,
            scale: size.copysign(sign_of_scale(nearer.scale, from.scale + target.scale)),
        };
        Self { transform, ..*to }
    }
}

/// Whether two rotations are so far apart that neither way round is the short one.
fn is_half_a_turn(a: Quat, b: Quat) -> bool {
    /// The product is the cosine of half the angle, so this is about 6 degrees short of half a turn.
    const LARGEST_PRODUCT: f32 = 0.05;
    a.dot(b).abs() < LARGEST_PRODUCT
}

/// Zero has no sign of its own, so on such an axis the `other` scale decides.
fn sign_of_scale(scale: Vec3, other: Vec3) -> Vec3 {
    Vec3::select(scale.cmpeq(Vec3::ZERO), other, scale)
}

#[cfg(test)]
mod tests {
    use std::f32::consts::PI;

    use bevy_math::vec3;

    use super::*;

    fn between(from: Transform, to: Transform, t: f32) -> Transform {
        let pose =
            |transform| Pose { transform, basis: Basis::WORLD, precision: Precision::DEFAULT };
        pose(from).interpolate(&pose(to), t).transform
    }

    #[test]
    fn a_scale_changes_its_size_smoothly_and_its_sign_at_once() {
        let from = Transform::from_scale(vec3(1.0, 0.0, 4.0));
        let to = Transform::from_scale(vec3(-3.0, -4.0, 0.0));
        assert_eq!(between(from, to, 0.25).scale, vec3(1.5, -1.0, 3.0));
        assert_eq!(between(from, to, 0.75).scale, vec3(-2.5, -3.0, 1.0));
        assert_eq!(between(from, to, 2.0).scale, vec3(-5.0, -8.0, 0.0));
    }

    #[test]
    fn half_a_turn_happens_at_once_and_less_does_not() {
        let turned = |angle| Transform::from_rotation(Quat::from_rotation_y(angle));
        assert_eq!(between(turned(0.0), turned(PI), 0.4), turned(0.0));
        assert_eq!(between(turned(0.0), turned(PI), 0.6), turned(PI));
        let rotation = between(turned(0.0), turned(3.0), 0.5).rotation;
        assert!(rotation.abs_diff_eq(turned(1.5).rotation, 1e-5), "{rotation}");
    }
}
