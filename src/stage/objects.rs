//! Git's object ids, and packs written without compression: as fast as a copy, and readable by git and by us.
//!
//! The format is that of gitformat-pack(5), version 2.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};

pub type Id = [u8; 20];

const BLOCK: usize = u16::MAX as usize;
const BLOCK_HEADER: usize = 5;
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
/// Keeps each offset within the 31 bits of the plain index.
const MAX_PACK: u64 = 1 << 30;

/// What git can keep at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File = 0o100644,
    Executable = 0o100755,
    Link = 0o120000,
}

impl Kind {
    pub fn of_file(mode: u32) -> Self {
        if mode & 0o100 == 0 { Self::File } else { Self::Executable }
    }
}

#[derive(Clone, Copy)]
pub enum Type {
    Commit = 1,
    Tree = 2,
    Blob = 3,
}

pub struct Sha1(Context);

impl Sha1 {
    pub fn new() -> Self {
        Self(Context::new(&SHA1_FOR_LEGACY_USE_ONLY))
    }

    /// Ready for the content of an object.
    pub fn of_object(of: Type, size: u64) -> Self {
        let name = ["commit", "tree", "blob"][of as usize - 1];
        Self::new().and(format!("{name} {size}\0").as_bytes())
    }

    pub fn and(mut self, bytes: &[u8]) -> Self {
        self.0.update(bytes);
        self
    }

    pub fn and_all(mut self, mut content: impl Read) -> io::Result<Self> {
        io::copy(&mut content, &mut self).map(|_| self)
    }

    pub fn id(self) -> Id {
        self.0.finish().as_ref().try_into().expect("SHA-1 has 20 bytes")
    }
}

impl Write for Sha1 {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn blob_id(bytes: &[u8]) -> Id {
    Sha1::of_object(Type::Blob, bytes.len() as u64).and(bytes).id()
}

/// Content in a pack, which the sandbox cannot change.
#[derive(Clone)]
pub struct Packed {
    pack: Arc<File>,
    /// Where its zlib stream starts.
    start: u64,
    pub size: u64,
}

impl Packed {
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size as usize];
        for (number, block) in bytes.chunks_mut(BLOCK).enumerate() {
            let offset = ZLIB_HEADER.len() + number * (BLOCK_HEADER + BLOCK) + BLOCK_HEADER;
            self.pack.read_exact_at(block, self.start + offset as u64)?;
        }
        Ok(bytes)
    }
}

/// Gives `emit` a zlib stream that holds `size` bytes of `content` as they are.
pub fn zlib(mut content: impl Read, size: u64, mut emit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut sum, mut left) = (simd_adler32::Adler32::new(), size);
    let mut buffer = vec![0; BLOCK.min(size as usize)];
    emit(&ZLIB_HEADER)?;
    loop {
        let block = &mut buffer[..BLOCK.min(left as usize)];
        content.read_exact(block)?;
        left -= block.len() as u64;
        let [low, high] = (block.len() as u16).to_le_bytes();
        emit(&[u8::from(left == 0), low, high, !low, !high])?;
        emit(block)?;
        sum.write(block);
        if left == 0 {
            return emit(&sum.finish().to_be_bytes());
        }
    }
}

/// Writes objects into the packs of one folder. Several may write there at once.
pub struct Packer {
    folder: PathBuf,
    open: Option<Pack>,
}

struct Pack {
    path: PathBuf,
    file: Arc<File>,
    writer: BufWriter<Arc<File>>,
    length: u64,
    objects: BTreeMap<Id, Object>,
}

struct Object {
    offset: u32,
    crc: u32,
    packed: Packed,
}

impl Packer {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), open: None }
    }

    pub fn add(&mut self, of: Type, id: Id, size: u64, content: impl Read) -> io::Result<Packed> {
        if self.open.as_ref().is_some_and(|pack| pack.length > MAX_PACK) {
            self.seal()?;
        }
        let pack = match &mut self.open {
            Some(pack) => pack,
            none => none.insert(Pack::create(&self.folder)?),
        };
        if let Some(object) = pack.objects.get(&id) {
            return Ok(object.packed.clone());
        }
        let (header, offset, mut crc) = (header(of, size), pack.length, crc32fast::Hasher::new());
        let mut emit = |bytes: &[u8]| {
            crc.update(bytes);
            pack.length += bytes.len() as u64;
            pack.writer.write_all(bytes)
        };
        emit(&header)?;
        zlib(content, size, emit)?;
        let packed = Packed { pack: pack.file.clone(), start: offset + header.len() as u64, size };
        pack.objects.insert(id, Object { offset: offset as u32, crc: crc.finalize(), packed: packed.clone() });
        Ok(packed)
    }

    pub fn add_bytes(&mut self, of: Type, bytes: &[u8]) -> io::Result<Id> {
        let id = Sha1::of_object(of, bytes.len() as u64).and(bytes).id();
        self.add(of, id, bytes.len() as u64, bytes).map(|_| id)
    }

    /// Makes what was added readable.
    pub fn seal(&mut self) -> io::Result<()> {
        self.open.take().map_or(Ok(()), Pack::seal)
    }
}

impl Pack {
    fn create(folder: &Path) -> io::Result<Self> {
        let path = folder.join(format!("pack-{}.pack", crate::text::random_hex(20)));
        let file = Arc::new(File::create_new(&path)?);
        let mut writer = BufWriter::with_capacity(1 << 18, file.clone());
        writer.write_all(b"PACK\0\0\0\x02\0\0\0\0")?;
        Ok(Self { path, file, writer, length: 12, objects: BTreeMap::new() })
    }

    fn seal(mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.file.write_all_at(&(self.objects.len() as u32).to_be_bytes(), 8)?;
        self.file.rewind()?;
        let sum = Sha1::new().and_all(io::BufReader::with_capacity(1 << 17, &*self.file))?.id();
        self.file.write_all_at(&sum, self.length)?;

        let mut index = b"\xfftOc\0\0\0\x02".to_vec();
        let ids: Vec<_> = self.objects.keys().collect();
        index.extend((0..=255).flat_map(|byte| (ids.partition_point(|id| id[0] <= byte) as u32).to_be_bytes()));
        index.extend(ids.into_iter().flatten());
        index.extend(self.objects.values().flat_map(|object| object.crc.to_be_bytes()));
        index.extend(self.objects.values().flat_map(|object| object.offset.to_be_bytes()));
        index.extend(sum);
        index.extend(Sha1::new().and(&index).id());
        std::fs::write(self.path.with_extension("idx"), index)
    }
}

/// The type, then the size in groups of 4, 7, 7… bits.
fn header(of: Type, size: u64) -> Vec<u8> {
    let (mut bytes, mut byte, mut rest) = (Vec::new(), (of as u8) << 4 | (size & 0xf) as u8, size >> 4);
    while rest > 0 {
        bytes.push(byte | 0x80);
        (byte, rest) = ((rest & 0x7f) as u8, rest >> 7);
    }
    bytes.push(byte);
    bytes
}
