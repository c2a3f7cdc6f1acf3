//! JSON-RPC 2.0, by method.

use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use super::operation::{Nature, Operation, is_placeholder, is_version, objects};

/// Ethereum's and Solana's standard methods that change nothing. Whole names: a prefix would take in a node's extras.
const READS: &str = "\
    eth_accounts eth_blobBaseFee eth_blockNumber eth_call eth_chainId eth_coinbase eth_createAccessList \
    eth_estimateGas eth_feeHistory eth_gasPrice eth_getBalance eth_getBlockByHash eth_getBlockByNumber \
    eth_getBlockReceipts eth_getBlockTransactionCountByHash eth_getBlockTransactionCountByNumber eth_getCode \
    eth_getFilterLogs eth_getLogs eth_getProof eth_getStorageAt eth_getTransactionByBlockHashAndIndex \
    eth_getTransactionByBlockNumberAndIndex eth_getTransactionByHash eth_getTransactionCount \
    eth_getTransactionReceipt eth_getUncleByBlockHashAndIndex eth_getUncleByBlockNumberAndIndex \
    eth_getUncleCountByBlockHash eth_getUncleCountByBlockNumber eth_maxPriorityFeePerGas eth_protocolVersion \
    eth_simulateV1 eth_syncing net_listening net_peerCount net_version web3_clientVersion web3_sha3 \
    getAccountInfo getBalance getBlock getBlockCommitment getBlockHeight getBlockProduction getBlockTime getBlocks \
    getBlocksWithLimit getClusterNodes getEpochInfo getEpochSchedule getFeeForMessage getFirstAvailableBlock \
    getGenesisHash getHealth getHighestSnapshotSlot getIdentity getInflationGovernor getInflationRate \
    getInflationReward getLargestAccounts getLatestBlockhash getLeaderSchedule getMaxRetransmitSlot \
    getMaxShredInsertSlot getMinimumBalanceForRentExemption getMultipleAccounts getProgramAccounts \
    getRecentPerformanceSamples getRecentPrioritizationFees getSignatureStatuses getSignaturesForAddress getSlot \
    getSlotLeader getSlotLeaders getStakeMinimumDelegation getSupply getTokenAccountBalance \
    getTokenAccountsByDelegate getTokenAccountsByOwner getTokenLargestAccounts getTokenSupply getTransaction \
    getTransactionCount getVersion getVoteAccounts isBlockhashValid minimumLedgerSlot simulateTransaction";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    jsonrpc: String,
    method: String,
    #[serde(default, rename = "params")]
    _params: IgnoredAny,
    #[serde(default, rename = "id")]
    _id: IgnoredAny,
}

/// Where nodes listen: at the top, at `/rpc`, or at a version and a key, as in `/v2/{ALCHEMY_API_KEY}`.
pub fn is_endpoint(path: &str) -> bool {
    let is_key = |segment| is_placeholder(&percent_encoding::percent_decode_str(segment).decode_utf8_lossy());
    match path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>()[..] {
        [] => true,
        [version, key] if is_key(key) => is_version(version),
        [ref leading @ .., last] => {
            matches!(last, "rpc" | "jsonrpc" | "json-rpc" | "json_rpc")
                && leading.iter().all(|segment| *segment == "api" || is_version(segment))
        }
    }
}

/// Whether the URL itself says that a node listens there. Any host has a `/`, and some act on every POST to it.
pub fn is_named(url: &Url) -> bool {
    let mut words = url.host_str().unwrap_or_default().split(['.', '-']).chain(url.path().split(['/', '-', '_']));
    words.any(|word| matches!(word, "rpc" | "jsonrpc"))
}

pub fn in_json(body: &[u8]) -> Option<Vec<Operation>> {
    let calls = objects::<Call>(body)?.into_iter();
    calls.map(|call| (call.jsonrpc == "2.0" && is_name(&call.method)).then(|| operation(&call.method))).collect()
}

/// Some servers also take a call as the parameters of a GET. Etherscan and its like have the method in `action`.
pub fn in_url(url: &Url) -> Vec<Operation> {
    let is_call = url.query_pairs().any(|(key, _)| key == "jsonrpc");
    let is_method = |key: &str, value: &str| {
        (is_call && key == "method")
            || (key.eq_ignore_ascii_case("action") && value.trim().to_lowercase().starts_with("eth_"))
    };
    url.query_pairs().filter(|(key, value)| is_method(key, value)).map(|(_, method)| operation(&method)).collect()
}

pub fn is_standard_read(method: &str) -> bool {
    READS.split(' ').any(|read| read == method)
}

fn operation(method: &str) -> Operation {
    let nature = if is_standard_read(method) { Nature::Reads } else { Nature::Changes };
    Operation { name: is_name(method).then(|| method.to_owned()), nature }
}

/// Whether it can be the third word of a route.
fn is_name(method: &str) -> bool {
    (1..=128).contains(&method.len())
        && method.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:$".contains(&byte))
}
