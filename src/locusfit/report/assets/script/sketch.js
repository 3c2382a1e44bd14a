// Unpacks a gene's sketch. The records are POINT of sketches.py and GROUP of genotype_groups.py.

const [POINT_BYTES, GROUP_BYTES] = [7, 35];
const [FULL_HEIGHT, FULL_OUTLINE] = [65535, 255];
const bytesOf = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

function records(base64, size, read) {
  const { buffer } = bytesOf(base64);
  return Array.from({ length: buffer.byteLength / size }, (_, k) => read(new DataView(buffer, k * size), k));
}

export function unpackSketch([first, last, top, threshold, points, outline, groups, names, ends]) {
  return {
    first,
    last,
    top,
    threshold,
    outline: Array.from(bytesOf(outline), (share) => (share / FULL_OUTLINE) * top),
    points: records(points, POINT_BYTES, (bytes, k) => ({
      pos: first + bytes.getUint32(0, true),
      height: (bytes.getUint16(4, true) / FULL_HEIGHT) * top,
      ld: bytes.getUint8(6),
      name: names[k],
      end: ends?.[k],
    })),
    groups: records(groups, GROUP_BYTES, (bytes) => ({
      population: bytes.getUint16(0, true),
      half: bytes.getUint8(2),
      people: bytes.getUint32(3, true),
      genotype: Math.round(bytes.getFloat32(7, true) * 100) / 100,
      fit: bytes.getFloat32(11, true),
      quantiles: [0, 1, 2, 3, 4].map((k) => bytes.getFloat32(15 + 4 * k, true)),
    })),
  };
}
