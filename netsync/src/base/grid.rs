//! The geometry of spatial interest.

use bevy_math::{IVec3, Vec3};

/// A cell of the grid. An axis that is not used is zero.
pub(crate) type Cell = [i32; 3];

/// In cells: how far an entity may stray from its cell, and a viewpoint from where its view was
/// worked out, before anything changes. This is what keeps a border from flickering.
const SLACK: f32 = 0.1;
/// The most cells that one viewpoint may cover, about.
const MAX_CELLS: f32 = 32_768.0;

/// Turns on spatial interest; see [`with_interest_grid`](crate::NetSyncPlugin::with_interest_grid).
///
/// A cell as large as the usual view radius is a good start. Smaller cells send less of what is out
/// of range, and take more of the server's time. The constructors panic unless the size is above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InterestGrid {
    /// From world units to cells; zero on an axis that is not used.
    scale: Vec3,
}

impl InterestGrid {
    /// Squares on the X and Y axes, for a 2D game.
    pub fn xy(cell_size: f32) -> Self {
        Self::new(Vec3::new(1.0, 1.0, 0.0), cell_size)
    }

    /// Squares on the ground of a 3D game. Height doesn't count.
    pub fn xz(cell_size: f32) -> Self {
        Self::new(Vec3::new(1.0, 0.0, 1.0), cell_size)
    }

    /// Cubes.
    pub fn xyz(cell_size: f32) -> Self {
        Self::new(Vec3::ONE, cell_size)
    }

    fn new(axes: Vec3, cell_size: f32) -> Self {
        assert!(
            cell_size > 0.0 && cell_size.is_normal(),
            "the cells of an `InterestGrid` must have a size above zero, not {cell_size}",
        );
        Self { scale: axes / cell_size }
    }

    /// The cell of an entity that was in `before`.
    #[inline]
    pub(crate) fn cell(self, position: Vec3, before: Option<Cell>) -> Cell {
        let point = position * self.scale;
        let stays = |&cell: &Cell| {
            let offset = point - IVec3::from(cell).as_vec3() - 0.5;
            offset.abs().cmple(Vec3::splat(0.5 + SLACK)).all() || !point.is_finite()
        };
        before.filter(stays).unwrap_or_else(|| point.floor().as_ivec3().to_array())
    }

    /// The largest radius that a viewpoint may have, in world units.
    pub(crate) fn max_radius(self) -> f32 {
        let axes = self.scale.cmpgt(Vec3::ZERO).bitmask().count_ones();
        MAX_CELLS.powf(1.0 / axes as f32) / 2.0 / self.scale.max_element()
    }

    /// `None` for a position that is nowhere.
    pub(crate) fn eye(self, position: Vec3, radius: f32) -> Option<Eye> {
        let eye = Eye { point: position * self.scale, radius: radius * self.scale.max_element() };
        eye.point.is_finite().then_some(eye)
    }

    /// Appends the cells that may hold anything in the eye's range until it has moved, and those
    /// of `before`, which is sorted, that are nearly so.
    pub(crate) fn cells_in_range(self, eye: Eye, before: &[Cell], out: &mut Vec<Cell>) {
        let (enter, keep) = (eye.radius + SLACK, eye.radius + 3.0 * SLACK);
        let reach =
            Vec3::select(self.scale.cmpgt(Vec3::ZERO), Vec3::splat(keep + SLACK), Vec3::ZERO);
        let [low, high] = [eye.point - reach, eye.point + reach].map(|end| end.floor().as_ivec3());
        for x in low.x..=high.x {
            for y in low.y..=high.y {
                for z in low.z..=high.z {
                    let offset = eye.point - IVec3::new(x, y, z).as_vec3() - 0.5;
                    let gap = (offset.abs() - (0.5 + SLACK)).max(Vec3::ZERO).length();
                    if gap <= enter || gap <= keep && before.binary_search(&[x, y, z]).is_ok() {
                        out.push([x, y, z]);
                    }
                }
            }
        }
    }
}

/// A viewpoint, in cells.
#[derive(Clone, Copy)]
pub(crate) struct Eye {
    point: Vec3,
    radius: f32,
}

impl Eye {
    /// Whether what was worked out for `self` still holds for `now`.
    pub(crate) fn covers(self, now: Self) -> bool {
        self.radius == now.radius && self.point.distance_squared(now.point) <= SLACK * SLACK
    }

    pub(crate) fn cell(self) -> Cell {
        self.point.floor().as_ivec3().to_array()
    }
}
