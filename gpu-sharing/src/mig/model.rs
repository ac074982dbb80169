//! The profiles of each model of card.

use gpu_types::cluster::GpuType;

use super::profile::Suffix;
use super::{Geometry, Profile, Shape};

/// The cards that share one table of MIG profiles.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Model {
    name: &'static str,
    /// A product is of this model if its name has all the words of one of these.
    products: &'static [&'static str],
    pci_devices: &'static [u16],
    /// The figure in the name of each of the geometry's shapes.
    gigabytes: &'static [u32],
}

const fn model(
    name: &'static str,
    products: &'static [&'static str],
    pci_devices: &'static [u16],
    gigabytes: &'static [u32],
) -> Model {
    Model {
        name,
        products,
        pci_devices,
        gigabytes,
    }
}

const RTX_PRO_6000: &str = "RTX-PRO-6000";

/// Within a family, the model that a bare name means comes first.
#[rustfmt::skip]
static MODELS: [Model; 16] = [
    model("H100-80GB", &["H100", "H800"], &[0x2330, 0x2331, 0x2322, 0x2324], &[10, 20, 20, 40, 40, 80]),
    model("H100-NVL", &["H100-NVL", "H800-NVL", "H100-94GB"], &[0x2321, 0x233A], &[12, 24, 24, 47, 47, 94]),
    model("H100-96GB", &["H100-96GB", "H20"], &[0x233D, 0x2329], &[12, 24, 24, 48, 48, 96]),
    model("A100-40GB", &["A100", "A800"], &[0x20B0, 0x20B1, 0x20F1, 0x20F6], &[5, 10, 10, 20, 20, 40]),
    model("A100-80GB", &["A100-80GB", "A800-80GB"], &[0x20B2, 0x20B5, 0x20F3, 0x20F5], &[10, 20, 20, 40, 40, 80]),
    model("A30", &["A30"], &[0x20B7], &[6, 12, 24]),
    model("H200", &["H200"], &[0x2335, 0x233B], &[18, 35, 35, 71, 71, 141]),
    model("GH200-96GB", &["GH200"], &[0x2342], &[12, 24, 24, 48, 48, 96]),
    model("GH200-144GB", &["GH200-144G", "GH200-144GB"], &[0x2348], &[18, 36, 36, 72, 72, 144]),
    model("B200", &["B200"], &[0x2901], &[23, 45, 45, 90, 90, 180]),
    model("GB200-186GB", &["GB200"], &[0x2941], &[23, 47, 47, 93, 93, 186]),
    model("GB200-189GB", &["GB200-189GB"], &[], &[24, 47, 47, 95, 95, 189]),
    model("B300", &["B300"], &[0x3182], &[34, 67, 67, 135, 135, 269]),
    model("GB300", &["GB300"], &[0x31C2], &[35, 70, 70, 139, 139, 278]),
    model("PG506-96GB", &["PG506-96GB"], &[0x20B6], &[12, 24, 24, 48, 48, 96]),
    model(RTX_PRO_6000, &[RTX_PRO_6000], &[0x2BB5], &[24, 48, 96]),
];

/// The models whose starts match a listing from a real card.
const VERIFIED: [&str; 5] = ["A100-40GB", "A100-80GB", "H100-80GB", "H100-NVL", "H200"];

impl Model {
    /// Every model that has a table.
    pub fn all() -> &'static [Self] {
        &MODELS
    }

    /// The model of a product. The memory of one card, if known, tells a family's members apart.
    pub fn of(product: &GpuType, card_memory_mib: Option<u64>) -> Option<&'static Self> {
        let named = MODELS.iter().filter_map(|model| {
            let names = model.products.iter().filter(|name| product.matches(name));
            Some((names.map(|name| name.split('-').count()).max()?, model))
        });
        let (_, named) = named.max_by_key(|(words, _)| *words)?;
        let Some(memory) = card_memory_mib else {
            return Some(named);
        };
        let family = |model: &Self| model.name.split('-').next();
        let relatives = MODELS.iter().filter(|model| family(model) == family(named));
        let fits = |model: &&Self| model.memory_mib().abs_diff(memory) <= model.memory_mib() / 8;
        std::iter::once(named).chain(relatives).find(fits)
    }

    /// The model of the NVIDIA card with this PCI device number, such as `0x2330`.
    pub(crate) fn of_pci_device(device: u16) -> Option<&'static Self> {
        MODELS.iter().find(|m| m.pci_devices.contains(&device))
    }

    /// Its name, such as `H100-80GB`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// How its cards are sliced.
    pub fn geometry(&self) -> Geometry {
        if self.gigabytes.len() == Geometry::Four.shapes().len() {
            Geometry::Four
        } else {
            Geometry::Eight
        }
    }

    /// Whether its start positions match a listing from a real card. The others' are taken from
    /// NVIDIA's documents, or from a model with the same profiles.
    pub fn is_verified(&self) -> bool {
        VERIFIED.contains(&self.name)
    }

    /// The shape of the profile's GPU instance on this model, if it has one that the profile
    /// [`resembles`](Profile::resembles).
    pub fn shape(&self, profile: Profile) -> Option<Shape> {
        let mut own = self.profiles();
        let found = own.find(|(own, _)| own.suffix == profile.suffix && own.has_size_of(profile));
        found.map(|(_, shape)| shape)
    }

    /// Its profiles, smallest first.
    pub fn profiles(&self) -> impl Iterator<Item = (Profile, Shape)> {
        let shapes = self.geometry().shapes().iter().zip(self.gigabytes);
        shapes.flat_map(|(&shape, &gigabytes)| {
            self.suffixes(shape).iter().map(move |&suffix| {
                let media = matches!(suffix, Suffix::Media | Suffix::AllMedia);
                let profile = Profile::new(shape.compute_slices(), gigabytes, suffix);
                (profile, shape.with_media(media))
            })
        })
    }

    fn suffixes(&self, shape: Shape) -> &'static [Suffix] {
        use Suffix::{AllMedia, Graphics, Media, NoMedia, None};
        match (self.geometry(), shape.memory_slices()) {
            (_, 4) if self.name == RTX_PRO_6000 => &[None, Graphics],
            _ if self.name == RTX_PRO_6000 => &[None, Media, AllMedia, NoMedia, Graphics],
            (_, 1) | (Geometry::Four, 2) => &[None, Media],
            _ => &[None],
        }
    }

    /// By the name of its largest profile, so a little more than the card reports.
    pub(super) fn memory_mib(&self) -> u64 {
        self.gigabytes.last().map_or(0, |gb| u64::from(*gb) * 1024)
    }
}
