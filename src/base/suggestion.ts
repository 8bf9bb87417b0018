/** ` Did you mean "x"?` for the known name nearest to a mistyped one, or nothing if none is near. */
export function didYouMean(typed: string, known: Iterable<string>, maxEdits = 3): string {
  const [nearest] = [...known]
    .filter((name) => Math.abs(name.length - typed.length) <= 3)
    .map((name) => ({ name, distance: editDistance(typed.toLowerCase(), name.toLowerCase()) }))
    .filter(({ distance }) => distance <= Math.min(maxEdits, Math.ceil(typed.length / 3)))
    .toSorted((a, b) => a.distance - b.distance);
  return nearest ? ` Did you mean "${nearest.name}"?` : '';
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min(row[j + 1]! + 1, next[j]! + 1, row[j]! + (a[i] === b[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[b.length]!;
}
