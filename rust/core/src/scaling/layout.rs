//! Where the stored cells of a table lie.

use std::ops::Range;

/// Each row stores `width` neighbouring cells: all of them, or those around a diagonal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub rows: usize,
    pub columns: usize,
    pub width: usize,
    /// Whether the diagonal is the one that starts in the last column.
    pub falling: bool,
}

impl Layout {
    pub fn full(rows: usize, columns: usize) -> Self {
        Self {
            rows,
            columns,
            width: columns,
            falling: false,
        }
    }

    /// A square table with |`band`| cells on each side of a diagonal, which falls if `band` is
    /// negative. A `band` of 0 stands for the full table.
    pub fn square(size: usize, band: isize) -> Self {
        Self {
            width: if band == 0 {
                size
            } else {
                size.min(2 * band.unsigned_abs() + 1)
            },
            falling: band < 0,
            ..Self::full(size, size)
        }
    }

    pub fn is_full(&self) -> bool {
        self.width == self.columns
    }

    pub fn cells(&self) -> usize {
        self.rows * self.width
    }

    /// The columns that a row stores.
    #[inline(always)]
    pub fn window(&self, row: usize) -> Range<usize> {
        let middle = if self.falling {
            self.rows - 1 - row
        } else {
            row
        };
        let first = middle
            .saturating_sub(self.width / 2)
            .min(self.columns - self.width);
        first..first + self.width
    }

    /// The columns that any of these rows stores.
    #[inline(always)]
    pub fn windows(&self, rows: Range<usize>) -> Range<usize> {
        let (top, bottom) = (self.window(rows.start), self.window(rows.end - 1));
        top.start.min(bottom.start)..top.end.max(bottom.end)
    }

    /// Those of the `columns` that a row stores, and the places of their cells.
    #[inline(always)]
    pub fn overlap(&self, row: usize, columns: &Range<usize>) -> (Range<usize>, Range<usize>) {
        let window = self.window(row);
        let (start, end) = (window.start.max(columns.start), window.end.min(columns.end));
        if start >= end {
            return (columns.start..columns.start, 0..0);
        }
        let at = row * self.width + start - window.start;
        (start..end, at..at + end - start)
    }

    /// The row and the column of each cell.
    pub fn positions(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.rows).flat_map(move |row| self.window(row).map(move |column| (row, column)))
    }
}
