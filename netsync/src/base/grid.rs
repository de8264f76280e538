//! The geometry of spatial interest.
//!
//! Space is divided into *cells*. Each entity is in one cell, and a viewpoint sees the entities of
//! all the cells in its range. Distances are in cells, unless world units are named.

use bevy_math::{IVec3, Vec3};

/// The coordinates of a cell. They are zero on an axis that is not used.
pub(crate) type Cell = [i32; 3];

/// How far an entity may stray from its cell, and a viewpoint from where its view was worked out,
/// before anything changes. This is what keeps a border from flickering.
const SLACK: f32 = 0.1;
/// How far from the centre of its cell an entity may be, along each axis.
const HALF_WIDTH: f32 = 0.5 + SLACK;
/// Roughly the most cells that one viewpoint may cover.
const MAX_CELLS: f32 = 32_768.0;

/// Turns on spatial interest; see [`with_interest_grid`](crate::NetSyncPlugin::with_interest_grid).
///
/// A cell as large as the usual view radius is a good start. Smaller cells send less of what is out
/// of range, and take more of the server's time. The constructors panic unless the size is above
/// zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct InterestGrid {
    /// The factor from world units to cells. It is zero on an axis that is not used.
    scale: Vec3,
}

impl InterestGrid {
    /// A grid of squares on the X and Y axes, for a 2D game.
    pub fn xy(cell_size: f32) -> Self {
        Self::new(Vec3::new(1.0, 1.0, 0.0), cell_size)
    }

    /// A grid of squares on the ground of a 3D game. Height doesn't count.
    pub fn xz(cell_size: f32) -> Self {
        Self::new(Vec3::new(1.0, 0.0, 1.0), cell_size)
    }

    /// A grid of cubes, for a 3D game in which height counts.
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

    /// The cell of an entity at `position`, in world units. It stays in the cell `before` while it
    /// is near that cell, or while its position is not finite.
    #[inline]
    pub(crate) fn cell(self, position: Vec3, before: Option<Cell>) -> Cell {
        let point = position * self.scale;
        if let Some(before) = before {
            let is_near = distances_from_centre(point, before).cmple(Vec3::splat(HALF_WIDTH)).all();
            if is_near || !point.is_finite() {
                return before;
            }
        }
        cell_at(point)
    }

    /// The length of a cell's side, in world units.
    #[cfg(feature = "testing")]
    pub(crate) fn cell_size(self) -> f32 {
        self.scale.max_element().recip()
    }

    /// The distance between two positions along the axes that count, in world units.
    #[cfg(feature = "testing")]
    pub(crate) fn distance(self, a: Vec3, b: Vec3) -> f32 {
        ((a - b) * self.scale).length() * self.cell_size()
    }

    /// The largest radius that a viewpoint may have, in world units.
    pub(crate) fn max_radius(self) -> f32 {
        let axes = self.scale.cmpgt(Vec3::ZERO).bitmask().count_ones();
        MAX_CELLS.powf(1.0 / axes as f32) / 2.0 / self.scale.max_element()
    }

    /// Converts a viewpoint from world units. Returns `None` if its position is not finite.
    pub(crate) fn eye(self, position: Vec3, radius: f32) -> Option<Eye> {
        let eye = Eye { point: position * self.scale, radius: radius * self.scale.max_element() };
        eye.point.is_finite().then_some(eye)
    }

    /// Appends the cells that may hold an entity in range of any eye that this one
    /// [covers](Eye::covers). The cells of `before`, which is sorted, are kept a little further out.
    pub(crate) fn cells_in_range(self, eye: Eye, before: &[Cell], out: &mut Vec<Cell>) {
        let enter_radius = eye.radius + SLACK;
        let keep_radius = eye.radius + 3.0 * SLACK;
        let used_axes = self.scale.cmpgt(Vec3::ZERO);
        let reach = Vec3::select(used_axes, Vec3::splat(keep_radius + SLACK), Vec3::ZERO);
        let low = (eye.point - reach).floor().as_ivec3();
        let high = (eye.point + reach).floor().as_ivec3();
        for x in low.x..=high.x {
            for y in low.y..=high.y {
                for z in low.z..=high.z {
                    let cell = [x, y, z];
                    let outside = distances_from_centre(eye.point, cell) - HALF_WIDTH;
                    let gap = outside.max(Vec3::ZERO).length();
                    if gap <= enter_radius
                        || (gap <= keep_radius && before.binary_search(&cell).is_ok())
                    {
                        out.push(cell);
                    }
                }
            }
        }
    }
}

#[inline]
fn cell_at(point: Vec3) -> Cell {
    point.floor().as_ivec3().to_array()
}

/// How far `point` is from the centre of `cell`, along each axis.
#[inline]
fn distances_from_centre(point: Vec3, cell: Cell) -> Vec3 {
    (point - IVec3::from(cell).as_vec3() - 0.5).abs()
}

/// The position and radius of a viewpoint, measured in cells.
#[derive(Clone, Copy)]
pub(crate) struct Eye {
    point: Vec3,
    radius: f32,
}

impl Eye {
    /// Whether the cells that were worked out for `self` still serve for `now`.
    pub(crate) fn covers(self, now: Self) -> bool {
        self.radius == now.radius && self.point.distance_squared(now.point) <= SLACK * SLACK
    }

    pub(crate) fn cell(self) -> Cell {
        cell_at(self.point)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: f32 = 10.0;

    fn grids() -> [InterestGrid; 3] {
        [InterestGrid::xy(SIZE), InterestGrid::xz(SIZE), InterestGrid::xyz(SIZE)]
    }

    fn in_range(grid: InterestGrid, position: Vec3, radius: f32, before: &[Cell]) -> Vec<Cell> {
        let mut cells = Vec::new();
        grid.cells_in_range(grid.eye(position, radius).unwrap(), before, &mut cells);
        cells
    }

    /// A random vector of the given length.
    fn offset(rng: &mut fastrand::Rng, length: f32) -> Vec3 {
        (Vec3::new(rng.f32(), rng.f32(), rng.f32()) - 0.5).normalize() * length
    }

    #[test]
    fn cells_round_down_and_ignore_unused_axes() {
        let cells = grids().map(|grid| grid.cell(Vec3::new(-1.0, 25.0, 39.0), None));
        assert_eq!(cells, [[-1, 2, 0], [-1, 0, 3], [-1, 2, 3]]);
    }

    #[test]
    fn an_entity_keeps_its_cell_just_past_the_border() {
        let cell_from_origin = |x| InterestGrid::xy(SIZE).cell(Vec3::X * x, Some([0; 3]))[0];
        assert_eq!([-1.5, -0.5, 10.5, 11.5].map(cell_from_origin), [-1, 0, 0, 1]);
    }

    #[test]
    fn a_position_that_is_not_finite_keeps_its_cell_and_sees_nothing() {
        for grid in grids() {
            for position in [Vec3::NAN, Vec3::INFINITY] {
                assert_eq!(grid.cell(position, Some([7, 0, 0])), [7, 0, 0]);
                assert!(grid.eye(position, SIZE).is_none());
            }
        }
    }

    #[test]
    fn whatever_is_within_the_radius_is_in_range_despite_all_slack() {
        let mut rng = fastrand::Rng::with_seed(1);
        let stray = 0.99 * SLACK * SIZE;
        for grid in grids() {
            for _ in 0..100 {
                let start = offset(&mut rng, 500.0);
                let radius = rng.f32() * 3.0 * SIZE;
                let cells = in_range(grid, start, radius, &[]);
                let moved = start + offset(&mut rng, stray);
                assert!(grid.eye(start, radius).unwrap().covers(grid.eye(moved, radius).unwrap()));
                for _ in 0..50 {
                    let entity = moved + offset(&mut rng, radius);
                    let before = grid.cell(entity + offset(&mut rng, stray), None);
                    assert!(cells.contains(&grid.cell(entity, Some(before))), "{start} {entity}");
                }
            }
        }
    }

    #[test]
    fn a_cell_leaves_the_range_further_out_than_it_enters() {
        const CELL: Cell = [2, 0, 0];
        let is_seen = |x, before: &[Cell]| {
            in_range(InterestGrid::xy(SIZE), Vec3::new(x, 5.0, 0.0), SIZE, before).contains(&CELL)
        };
        assert!(is_seen(8.5, &[]));
        assert!(!is_seen(7.5, &[]));
        assert!(is_seen(6.5, &[CELL]));
        assert!(!is_seen(5.5, &[CELL]));
    }

    #[test]
    fn an_eye_covers_neither_a_long_move_nor_another_radius() {
        let eye = |x, radius| InterestGrid::xy(SIZE).eye(Vec3::X * x, radius).unwrap();
        assert!(!eye(0.0, 20.0).covers(eye(1.5, 20.0)));
        assert!(!eye(0.0, 20.0).covers(eye(0.0, 21.0)));
    }

    #[test]
    fn the_largest_radius_covers_about_the_most_cells() {
        for grid in grids() {
            let count = in_range(grid, Vec3::ZERO, grid.max_radius(), &[]).len() as f32;
            assert!((MAX_CELLS / 2.0..=MAX_CELLS).contains(&count), "{count}");
        }
    }

    #[test]
    #[should_panic(expected = "must have a size above zero")]
    fn a_cell_needs_a_size() {
        InterestGrid::xyz(0.0);
    }
}
