//! The zlib dictionary that the SPDY/3 specification fixes for header blocks (section 2.6.10.1).

/// Each of these is preceded by its length.
const WORDS: &str = "\
    options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,a\
    llow,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,co\
    ntent-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modifie\
    d-since,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenti\
    cate,proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,user-agent,va\
    ry,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,keep-alive,o\
    rigin";

const TAIL: &str = "\
    100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Authoritat\
    ive Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden404 Not Found5\
    00 Internal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct N\
    ov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,applic\
    ation/xml,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf\
    -8charset=iso-8859-1,utf-,*,enq=0.";

pub fn bytes() -> Vec<u8> {
    let words = WORDS.split(',').flat_map(|word| {
        (word.len() as u32)
            .to_be_bytes()
            .into_iter()
            .chain(word.bytes())
    });
    words.chain(TAIL.bytes()).collect()
}
