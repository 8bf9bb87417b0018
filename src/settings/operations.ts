import { optionalSetting, parsed, text } from './kinds.js';

const TOKEN = /^[!-~]{16,}$/;

function checkToken(token: string): string {
  if (TOKEN.test(token)) return token;
  throw new RangeError(
    'needs 16 or more ASCII characters and no spaces; try "openssl rand -hex 32"',
  );
}

export const operationSettings = {
  adminToken: optionalSetting(parsed(text, checkToken), {
    role: 'front end',
    value: 'token',
    otherwise: 'the page serves loopback only',
    help: 'the token that the operator page asks for',
  }),
};
