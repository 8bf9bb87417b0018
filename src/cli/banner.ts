import type { Addresses } from './child.js';
import { tokenOfSettings } from './local-token.js';
import type { CliSettings } from './settings.js';

const DEFAULT_URL = 'http://127.0.0.1:8420/mcp';
const SAMPLE = 'https://nodejs.org/dist/index.json';

/** What `start` prints once it is ready. It may hold the local token, so it is never logged. */
export function banner(
  settings: CliSettings,
  { url = '', adminUrl }: Addresses,
  watch: boolean,
): string {
  const { publicUrl, tokens, oauthIssuer, allowAnonymous, adminToken, noAuth } = settings;
  const token = noAuth ? undefined : tokenOfSettings(settings);
  const isLocal = !tokens && !oauthIssuer && !allowAnonymous;
  const mcp = publicUrl && !isLocal ? `${publicUrl}/mcp` : url;
  const bearer = tokens ? '…' : isLocal && token;
  const header = bearer ? ` --header "Authorization: Bearer ${bearer}"` : '';
  const flags = (mcp === DEFAULT_URL ? '' : ` --url ${mcp}`) + (tokens ? ' --token …' : '');
  return `
Longhaul is ready.

  MCP     ${mcp}
  Admin   ${adminUrl}${token && !adminToken ? `/#token=${token}` : ''}
  Data    ${settings.dataDir}

Connect Claude Code (docs/hosts.md has other hosts):

  claude mcp add --transport http longhaul ${mcp}${header}

Or try, in another terminal:

  npx longhaul call download url=${SAMPLE}${flags}

${watch ? 'The tools reload when you save them. ' : ''}Ctrl-C stops it; tasks are kept.
`;
}
