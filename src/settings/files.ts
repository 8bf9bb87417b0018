import { resolve } from 'node:path';
import { parseHostPattern } from '../base/net/host-pattern.js';
import { parseS3Address } from '../base/net/s3-address.js';
import { MAX_SPAN, MIN_RETENTION } from '../task/timing.js';
import {
  checkedBy,
  duration,
  integer,
  list,
  optionalSetting,
  parsed,
  parseHttpUrl,
  setting,
  size,
  text,
} from './kinds.js';

const role = 'worker';

function checkStore(store: string): void {
  if (/^s3:/i.test(store)) parseS3Address(store);
  else if (/^[a-z][a-z\d+.-]+:\/\//i.test(store)) {
    throw new RangeError('write a directory, or s3://bucket/prefix');
  }
}

/** What cannot be used is refused only by the request that would use it: see `proxyFor`. */
function parseProxy(proxy: string): string {
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

export const fileSettings = {
  store: optionalSetting(parsed(text, checkedBy(checkStore)), {
    value: 'place',
    otherwise: '`files` in the data directory',
    help: 'where files are kept: a directory, or `s3://bucket/prefix`',
  }),
  s3Endpoint: optionalSetting(parsed(text, parseHttpUrl), {
    value: 'url',
    otherwise: 'AWS',
    help: 'another S3 service, such as MinIO',
  }),
  maxFileSize: setting(size, {
    value: 'size',
    default: '250GB',
    help: 'the size of one stored file',
  }),
  maxFileBytesPerOwner: setting(size, {
    value: 'size',
    default: '1TB',
    help: "the total size of an owner's files, including partial ones",
  }),
  maxFilesPerOwner: setting(integer(1), {
    value: 'n',
    default: '100000',
    help: 'how many files an owner may have, including partial ones',
  }),
  uploadRetention: setting(duration(1000), {
    role: 'front end',
    value: 'duration',
    default: '24h',
    help: 'how long a `create_upload` URL works, and how long its file is then kept',
  }),
  allowHosts: optionalSetting(list(checkedBy(parseHostPattern)), {
    role,
    value: 'list',
    otherwise: 'none',
    help: 'private hosts, addresses or ranges that transfers may reach',
  }),
  allowBuckets: optionalSetting(list(checkedBy(parseS3Address)), {
    role,
    value: 'list',
    otherwise: 'none',
    help: "each `s3://bucket/prefix` that transfers may use with the worker's credentials",
  }),
  uploadRoot: optionalSetting(text, {
    role,
    value: 'path',
    otherwise: 'none',
    help: 'the directory whose files `upload` and `copy_files` may read',
  }),
  downloadRoot: optionalSetting(text, {
    role,
    value: 'path',
    otherwise: 'none',
    help: 'the directory under which transfers may write files',
  }),
  remotes: optionalSetting(
    parsed(text, (path) => resolve(path)),
    {
      value: 'path',
      otherwise: 'none',
      help: 'a JSON file of storage locations and credentials, which transfers use as `NAME:path`',
    },
  ),
  maxBandwidth: optionalSetting(
    size.refine((bytes) => bytes > 0, 'leave it out for no limit'),
    {
      role,
      value: 'size',
      otherwise: 'no limit',
      help: "bytes per second, shared by all of a worker's transfers",
    },
  ),
  transferTimeout: setting(duration(1000, MAX_SPAN), {
    value: 'duration',
    default: '365d',
    help: 'how long a transfer may take, counted from its creation',
  }),
  transferRetention: setting(duration(MIN_RETENTION, MAX_SPAN), {
    value: 'duration',
    default: '24h',
    help: "how long a transfer's result and stored files are kept",
  }),
  hfEndpoint: setting(parsed(text, parseHttpUrl), {
    role,
    variable: 'HF_ENDPOINT',
    value: 'url',
    default: 'https://huggingface.co',
    help: 'the server behind `hf://` addresses',
  }),
  hfToken: optionalSetting(text, {
    role,
    variable: 'HF_TOKEN',
    value: 'token',
    otherwise: 'none',
    help: 'the Hugging Face token, used only for the owner `local`',
  }),
  stallTimeout: setting(duration(100), {
    value: 'duration',
    default: '60s',
    help: 'how long the connection of a transfer or a file link may be idle',
  }),
  transferRetries: setting(integer(0), {
    role,
    value: 'n',
    default: '8',
    help: 'how many times a transfer is retried without making progress',
  }),
  httpsProxy: optionalSetting(parsed(text, parseProxy), {
    variable: 'HTTPS_PROXY',
    value: 'url',
    otherwise: 'none',
    help: 'the proxy for transfers, webhooks, OAuth and wrapped servers over https',
  }),
  httpProxy: optionalSetting(parsed(text, parseProxy), {
    variable: 'HTTP_PROXY',
    value: 'url',
    otherwise: 'none',
    help: 'the proxy for transfers, webhooks, OAuth and wrapped servers over http',
  }),
  noProxy: optionalSetting(list(String), {
    variable: 'NO_PROXY',
    value: 'list',
    otherwise: 'none',
    help: 'hosts, domains or ranges that are reached without the proxy',
  }),
};
