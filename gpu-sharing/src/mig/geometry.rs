//! The slices of a card, and the positions that each shape of instance may take among them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

/// How a family of cards is sliced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Geometry {
    /// Eight memory slices and seven compute slices, as on an A100 and its successors.
    Eight,
    /// Four of each, as on an A30.
    Four,
}

/// How much of a card an instance takes, and where it may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape {
    memory: u8,
    compute: u8,
    /// One bit for each legal start. Each is a multiple of `memory`, which is a power of two.
    starts: u8,
    media: bool,
}

/// What is taken of one card.
///
/// Instances whose memory slices do not overlap never want more compute slices than there are, so
/// those need no count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Occupancy {
    /// Bit N is memory slice N.
    pub slices: u8,
    /// Whether an instance holds the media engines, which only one can.
    pub media: bool,
}

const EIGHT: [Shape; 6] = [
    Shape::new(1, 1, 0b0111_1111),
    Shape::new(1, 2, 0b0101_0101),
    Shape::new(2, 2, 0b0001_0101),
    Shape::new(3, 4, 0b0001_0001),
    Shape::new(4, 4, 0b0000_0001),
    Shape::new(7, 8, 0b0000_0001),
];

const FOUR: [Shape; 3] = [
    Shape::new(1, 1, 0b1111),
    Shape::new(2, 2, 0b0101),
    Shape::new(4, 4, 0b0001),
];

pub(super) const MAX_SHAPES: usize = EIGHT.len();

/// How many instances there are of each of a geometry's [`shapes`](Geometry::shapes).
pub(super) type Counts = [usize; MAX_SHAPES];

/// Instances that fit on one card together.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub slices: u8,
    pub counts: Counts,
    /// Each one's index among the shapes, and its start.
    pub instances: Vec<(usize, u8)>,
}

struct Tables {
    layouts: Vec<Layout>,
    /// By the slices that are taken.
    choices: [u16; 256],
}

impl Geometry {
    /// How many memory slices a card has.
    pub fn memory_slices(self) -> u8 {
        match self {
            Self::Eight => 8,
            Self::Four => 4,
        }
    }

    /// A score of what can still be added to a card: 256 for each different set of instances that
    /// fits, the empty set included. This is a look-up in a table.
    ///
    /// Sets that differ only in positions or in `+me` are the same. A set with a wide 1g scores 1,
    /// and so only breaks ties: at full weight it would keep the last two slices free for that
    /// rare profile, at the price of a 2g's place.
    pub fn choices(self, taken: Occupancy) -> u16 {
        self.tables().choices[usize::from(taken.slices)]
    }

    /// Its shapes without media engines, smallest first.
    pub(super) fn shapes(self) -> &'static [Shape] {
        match self {
            Self::Eight => &EIGHT,
            Self::Four => &FOUR,
        }
    }

    /// Every layout of those shapes, the empty one included.
    pub(super) fn layouts(self) -> &'static [Layout] {
        &self.tables().layouts
    }

    fn tables(self) -> &'static Tables {
        static OF_EIGHT: LazyLock<Tables> = LazyLock::new(|| Tables::new(&EIGHT));
        static OF_FOUR: LazyLock<Tables> = LazyLock::new(|| Tables::new(&FOUR));
        match self {
            Self::Eight => &OF_EIGHT,
            Self::Four => &OF_FOUR,
        }
    }
}

impl Tables {
    fn new(shapes: &[Shape]) -> Self {
        let mut layouts = vec![Layout::default()];
        for (index, shape) in shapes.iter().enumerate() {
            for start in shape.starts() {
                let slices = shape.slices_from(start);
                let open = layouts.iter().filter(|layout| layout.slices & slices == 0);
                let mut longer: Vec<_> = open.cloned().collect();
                for layout in &mut longer {
                    layout.slices |= slices;
                    layout.counts[index] += 1;
                    layout.instances.push((index, start));
                }
                layouts.append(&mut longer);
            }
        }
        let choices = std::array::from_fn(|taken| {
            let open = layouts.iter().filter(|l| l.slices & taken as u8 == 0);
            let sets: BTreeSet<_> = open.map(|l| l.counts).collect();
            let has_wide =
                |set: &Counts| shapes.iter().zip(set).any(|(s, n)| *n > 0 && s.is_wide());
            sets.iter()
                .map(|set| if has_wide(set) { 1 } else { 256 })
                .sum()
        });
        Self { layouts, choices }
    }
}

impl Shape {
    const fn new(compute: u8, memory: u8, starts: u8) -> Self {
        Self {
            memory,
            compute,
            starts,
            media: false,
        }
    }

    pub(super) fn with_media(self, media: bool) -> Self {
        Self { media, ..self }
    }

    /// How many compute slices it takes.
    pub fn compute_slices(self) -> u8 {
        self.compute
    }

    /// How many memory slices it takes.
    pub fn memory_slices(self) -> u8 {
        self.memory
    }

    /// Whether it takes the card's media engines, as `+me` does.
    pub fn takes_media(self) -> bool {
        self.media
    }

    /// The memory slices at which it may start, in order.
    pub fn starts(self) -> impl DoubleEndedIterator<Item = u8> {
        (0..8).filter(move |start| (self.starts >> start) & 1 == 1)
    }

    /// What it takes when it starts at this memory slice, if it may.
    pub fn at(self, start: u8) -> Option<Occupancy> {
        (start < 8 && (self.starts >> start) & 1 == 1).then(|| Occupancy {
            slices: self.slices_from(start),
            media: self.media,
        })
    }

    fn is_wide(self) -> bool {
        self.memory == 2 * self.compute
    }

    fn slices_from(self, start: u8) -> u8 {
        (u8::MAX >> (8 - self.memory)) << start
    }
}

impl Occupancy {
    /// Both together, unless they want the same slice or both want the media engines.
    pub fn with(self, other: Self) -> Option<Self> {
        let apart = self.slices & other.slices == 0 && !(self.media && other.media);
        apart.then_some(Self {
            slices: self.slices | other.slices,
            media: self.media || other.media,
        })
    }
}
