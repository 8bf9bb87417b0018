// The package ships no types.
declare module 'mime-types' {
  export function lookup(extension: string): string | false;
}
