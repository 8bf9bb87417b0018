/** The wait that `Retry-After` asks for, in milliseconds. A time is compared with the server's clock. */
export function retryAfterOf(
  headers: Record<string, string | string[] | undefined>,
): number | undefined {
  const value = String(headers['retry-after'] ?? '').trim();
  if (/^\d+(\.\d+)?$/.test(value)) return Math.ceil(Number(value) * 1000);
  const wait = Date.parse(value) - (Date.parse(String(headers.date)) || Date.now());
  return /[a-z]/i.test(value) && wait >= 0 ? wait : undefined;
}
