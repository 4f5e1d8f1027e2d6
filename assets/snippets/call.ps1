# Asks hostgate to provision this machine.
$ErrorActionPreference = 'Stop'

$url = '@URL@'
$serverType = '@TYPE@'
$token = '@TOKEN@'
# The SHA-256 of the listener's certificate, if hostgate generated it. Otherwise the system's roots are used.
$fingerprint = '@FINGERPRINT@'

if (-not $token) { $token = $env:HOSTGATE_TOKEN }
if (-not $token) { throw 'Set HOSTGATE_TOKEN to a caller token.' }

# The check runs on a thread where a script block cannot.
if ($fingerprint -and -not ('HostgatePin' -as [type])) {
    Add-Type -TypeDefinition @'
public static class HostgatePin {
    public static System.Net.Security.RemoteCertificateValidationCallback For(string fingerprint) {
        return (sender, certificate, chain, errors) => {
            byte[] hash = System.Security.Cryptography.SHA256.Create().ComputeHash(certificate.GetRawCertData());
            return "sha256:" + System.BitConverter.ToString(hash).Replace("-", "").ToLowerInvariant() == fingerprint;
        };
    }
}
'@
}
if ($PSVersionTable.PSVersion.Major -lt 6) { [Net.ServicePointManager]::SecurityProtocol = 'Tls12' }

# What the machine can say about itself. A fact that cannot be read is left out.
function Get-Fact {
    $ErrorActionPreference = 'SilentlyContinue'
    $found = @{ hostname = [Net.Dns]::GetHostName() }
    if ($env:OS -eq 'Windows_NT') {
        $product = Get-CimInstance Win32_ComputerSystemProduct
        $found += @{ serial = $product.IdentifyingNumber; uuid = $product.UUID; vendor = $product.Vendor }
        $found += @{ model = $product.Name; os = (Get-CimInstance Win32_OperatingSystem).Caption }
    } else {
        $files = @{ serial = 'product_serial'; uuid = 'product_uuid'; vendor = 'sys_vendor'; model = 'product_name' }
        foreach ($name in $files.Keys) { $found[$name] = Get-Content "/sys/class/dmi/id/$($files[$name])" }
        $found.os = (Get-Content /etc/os-release | Select-String '^PRETTY_NAME=') -replace '^PRETTY_NAME=|"'
    }
    $facts = @{}
    foreach ($name in $found.Keys) { $facts[$name] = "$($found[$name])" -creplace '[^ -~]' -replace '(?<=^.{255}).+' }
    $facts
}

# The address and MAC of the interface that reaches the listener, with or without a default route.
function Get-Claim([uri] $Listener) {
    $probe = [Net.Sockets.TcpClient]::new($Listener.DnsSafeHost, $Listener.Port)
    $address = $probe.Client.LocalEndPoint.Address
    $probe.Close()
    if ($address.IsIPv4MappedToIPv6) { $address = $address.MapToIPv4() }
    $claims = @{ server_type = $serverType; ipaddress = "$address"; facts = Get-Fact }
    foreach ($adapter in [Net.NetworkInformation.NetworkInterface]::GetAllNetworkInterfaces()) {
        $mac = "$($adapter.GetPhysicalAddress())"
        if ($adapter.GetIPProperties().UnicastAddresses.Address -contains $address -and $mac -match '^(?!0+$).{12}$') {
            $claims.macaddress = $mac
        }
    }
    $claims
}

function Send-Call {
    $body = [Text.Encoding]::UTF8.GetBytes((Get-Claim $url | ConvertTo-Json -Depth 5))
    $request = [Net.WebRequest]::CreateHttp("$url/v1/callbacks")
    $request.Method = 'POST'
    $request.ContentType = 'application/json; charset=utf-8'
    $request.Headers['Authorization'] = 'Basic ' + [Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes(":$token"))
    $request.AllowAutoRedirect = $false
    $request.Proxy = $null
    $request.Timeout = 30000
    if ($fingerprint) { $request.ServerCertificateValidationCallback = [HostgatePin]::For($fingerprint) }
    try {
        $stream = $request.GetRequestStream()
        $stream.Write($body, 0, $body.Length)
        $stream.Close()
        $response = $request.GetResponse()
    } catch [Net.WebException] {
        $response = $_.Exception.Response
        if (-not $response) { throw }
    }
    # A listener's answers are short, and another server's may be endless.
    $text = [char[]]::new(65536)
    $length = [IO.StreamReader]::new($response.GetResponseStream()).ReadBlock($text, 0, $text.Length)
    @{ Status = [int] $response.StatusCode; Text = [string]::new($text, 0, $length) }
    $response.Close()
}

foreach ($pause in 1, 2, 4, 8, 16, 32, 60, 60, 60, 60, 60, 60, 60, 60, 60, 0) {
    try {
        $answer = Send-Call
    } catch {
        $cause = $_.Exception.GetBaseException()
        # A certificate that is not trusted stays so.
        if ($cause -is [Security.Authentication.AuthenticationException]) {
            throw "The certificate of $url is not trusted: $($cause.Message)"
        }
        $answer = @{ Status = 0; Text = $cause.Message }
    }
    if ($answer.Status -eq 202) { return $answer.Text }
    if (-not $pause -or ($answer.Status -notin 0, 408, 429 -and $answer.Status -lt 500)) { break }
    Write-Warning $answer.Text
    Start-Sleep -Milliseconds ($pause * (Get-Random -Minimum 500 -Maximum 1000))
}
throw "hostgate did not take the call ($($answer.Status)): $($answer.Text)"
